//! What the user has chosen to see, and the keys that change it.

use super::keys::KeyPress;
use super::owners::OwnerKey;

const MAX_FILTER: usize = 256;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sort {
    #[default]
    Rate,
    Misses,
    Stall,
    Resident,
    Name,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ShownPage {
    #[default]
    Table,
    Help,
    Warnings,
    Output,
}

/// What the table's lines stand for.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum TableKind {
    #[default]
    Files,
    Tags,
    /// Cgroups, each with its processes.
    Owners,
    /// By the key of one of those.
    FilesOf(String),
}

pub(super) enum UserRequest {
    Quit,
    Attach(u32),
}

#[derive(Default)]
pub(super) struct Controls {
    pub page: ShownPage,
    pub table: TableKind,
    /// The log has cgroups.
    pub has_owners: bool,
    /// Nothing is recorded yet, so Enter has to attach to see files.
    pub attaches: bool,
    /// The keys of the owners as they were last drawn, and the one that Enter would open.
    owners: Vec<String>,
    selected: Option<String>,
    pub sort: Sort,
    has_chosen_sort: bool,
    pub is_reversed: bool,
    pub filter: String,
    pub is_typing: bool,
    pub is_paused: bool,
    /// Quitting ends a command.
    pub has_command: bool,
    /// Lines away from where the page opens: its top, or for output its bottom.
    scroll: usize,
    /// The lines that the page had room for when it was last drawn.
    room: usize,
}

impl Controls {
    pub fn new(has_command: bool, attaches: bool) -> Self {
        Self { has_command, attaches, ..Self::default() }
    }

    pub fn press(&mut self, key: KeyPress, has_times: bool) -> Option<UserRequest> {
        if self.table == TableKind::Owners && self.page == ShownPage::Table && !self.is_typing {
            if key == KeyPress::Enter {
                return self.open_selected();
            } else if self.move_selection(key) {
                return None;
            }
        }
        let scroll = std::mem::take(&mut self.scroll);
        let is_upwards = self.page == ShownPage::Output;
        let moved = |down: bool, lines| {
            if down == is_upwards {
                scroll.saturating_sub(lines)
            } else {
                scroll.saturating_add(lines)
            }
        };
        match key {
            KeyPress::Char(c) if self.is_typing => {
                self.filter.extend((self.filter.len() < MAX_FILTER).then_some(c))
            }
            KeyPress::Backspace if self.is_typing => _ = self.filter.pop(),
            KeyPress::Control('U') if self.is_typing => self.filter.clear(),
            KeyPress::Enter if self.is_typing => self.is_typing = false,
            // From another page it only goes back, since a slip would end the command.
            KeyPress::Escape | KeyPress::Char('q') if self.page != ShownPage::Table => {
                self.page = ShownPage::Table
            }
            KeyPress::Escape if self.has_owners && self.filter.is_empty() && !self.is_typing => {
                self.table = TableKind::Owners
            }
            KeyPress::Escape => (self.filter, self.is_typing) = (String::new(), false),
            KeyPress::Char('q') => return Some(UserRequest::Quit),
            KeyPress::Char('/') => (self.page, self.is_typing) = (ShownPage::Table, true),
            KeyPress::Char('t') | KeyPress::Control('I') if !self.attaches => {
                (self.page, self.table) = (ShownPage::Table, self.next_table())
            }
            KeyPress::Char('r') => self.is_reversed ^= true,
            KeyPress::Char('s') => {
                (self.is_reversed, self.has_chosen_sort) = (false, true);
                self.sort = match self.sort {
                    Sort::Rate => Sort::Misses,
                    Sort::Misses if has_times => Sort::Stall,
                    Sort::Misses | Sort::Stall => Sort::Resident,
                    Sort::Resident => Sort::Name,
                    Sort::Name => Sort::Rate,
                }
            }
            KeyPress::Char('?' | 'h') => self.toggle(ShownPage::Help),
            KeyPress::Char('w') => self.toggle(ShownPage::Warnings),
            KeyPress::Char('o') => self.toggle(ShownPage::Output),
            KeyPress::Char('p' | ' ') => (self.is_paused, self.scroll) = (!self.is_paused, scroll),
            KeyPress::Up | KeyPress::Char('k') => self.scroll = moved(false, 1),
            KeyPress::Down | KeyPress::Char('j') => self.scroll = moved(true, 1),
            KeyPress::PageUp | KeyPress::PageDown => {
                self.scroll = moved(key == KeyPress::PageDown, self.room)
            }
            KeyPress::Home | KeyPress::End => self.scroll = moved(key == KeyPress::End, usize::MAX),
            _ => self.scroll = scroll,
        }
        None
    }

    pub fn next_table(&self) -> TableKind {
        match self.table {
            TableKind::Files => TableKind::Tags,
            TableKind::Tags if self.has_owners => TableKind::Owners,
            TableKind::Tags | TableKind::Owners | TableKind::FilesOf(_) => TableKind::Files,
        }
    }

    fn selected_place(&self) -> usize {
        self.owners.iter().position(|key| Some(key) == self.selected.as_ref()).unwrap_or(0)
    }

    /// Returns false for any other key.
    fn move_selection(&mut self, key: KeyPress) -> bool {
        let place = self.selected_place();
        let place = match key {
            KeyPress::Up | KeyPress::Char('k') => place.saturating_sub(1),
            KeyPress::Down | KeyPress::Char('j') => place + 1,
            KeyPress::PageUp => place.saturating_sub(self.room),
            KeyPress::PageDown => place + self.room,
            KeyPress::Home => 0,
            KeyPress::End => usize::MAX,
            _ => return false,
        };
        self.selected = self.owners.get(place).or(self.owners.last()).cloned();
        true
    }

    fn open_selected(&mut self) -> Option<UserRequest> {
        let from_selected = self.owners.get(self.selected_place()..)?;
        if self.attaches {
            // A cgroup stands for its first process.
            return from_selected
                .iter()
                .find_map(|key| OwnerKey(key).pid())
                .map(UserRequest::Attach);
        }
        self.selected = from_selected.first().cloned();
        (self.table, self.scroll) = (TableKind::FilesOf(self.selected.clone()?), 0);
        self.filter.clear();
        None
    }

    /// Takes the owners that are about to be drawn. Returns the selected one's place, and scrolls to it.
    pub fn select_among(&mut self, owners: Vec<String>, room: usize) -> usize {
        self.owners = owners;
        let place = self.selected_place();
        self.scroll = self.scroll.max((place + 1).saturating_sub(room)).min(place);
        place
    }

    /// A log that has cgroups opens on them.
    pub fn offer_owners(&mut self) {
        if !std::mem::replace(&mut self.has_owners, true) {
            self.table = TableKind::Owners;
        }
    }

    /// Until the user chooses, lines are ranked by time lost if that `is_timed`.
    pub fn follow(&mut self, is_timed: bool) {
        if !self.has_chosen_sort {
            self.sort = if is_timed { Sort::Stall } else { Sort::Rate };
        }
    }

    fn toggle(&mut self, page: ShownPage) {
        self.page = if self.page == page { ShownPage::Table } else { page };
    }

    /// Which of `lines` lines are shown, given room for `room`.
    pub fn visible(&mut self, lines: usize, room: usize) -> std::ops::Range<usize> {
        let hidden = lines.saturating_sub(room);
        (self.room, self.scroll) = (room, self.scroll.min(hidden));
        let start = if self.page == ShownPage::Output { hidden - self.scroll } else { self.scroll };
        start..lines.min(start + room)
    }
}
