//! What one source file names and defines.
//!
//! It reads tokens and not a syntax tree, so that it also sees into macros and their arguments.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path from the crate's root, without `crate`.
pub type ItemPath = Vec<String>;

#[derive(Default)]
pub struct Source {
    /// Its path below `src/`.
    pub file: String,
    pub module: ItemPath,
    /// Each path that starts with `crate` or `super`, in a `use` or anywhere else.
    pub imports: Vec<ItemPath>,
    /// Each struct, enum, union, trait and type alias.
    pub types: Vec<ItemPath>,
    /// It has the keyword, or sets the lint that denies it.
    pub has_unsafe: bool,
    /// For each `feature = "cli"`, what it is an argument of: `cfg`, or `cfg_attr` for instance.
    pub cli_conditions: Vec<String>,
}

impl Source {
    pub fn parse(file: &str, text: &str) -> Self {
        let mut module: ItemPath =
            file.trim_end_matches(".rs").split('/').map(String::from).collect();
        module.pop_if(|last| last == "mod" || file == "lib.rs");
        let tokens = text.parse().unwrap_or_else(|error| panic!("{file}: {error}"));
        let mut source = Self { file: file.into(), module: module.clone(), ..Self::default() };
        source.scan(tokens, &module, "mod");
        source
    }

    /// `within` is `mod` for a module's body, and otherwise the word before the brackets.
    fn scan(&mut self, tokens: TokenStream, module: &[String], within: &str) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let words: Vec<_> = tokens.iter().map(word).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        for (index, token) in tokens.iter().enumerate() {
            let (before, from_here) = words.split_at(index);
            if let TokenTree::Group(group) = token {
                match before {
                    [.., "mod", name] => self.scan(group.stream(), &join(module, name), "mod"),
                    [.., "not" | "all" | "any"] | [] => self.scan(group.stream(), module, within),
                    [.., name, "!"] | [.., name] => self.scan(group.stream(), module, name),
                }
            }
            match from_here {
                ["crate" | "super", ":" | "as", ..] if !before.ends_with(&["super", ":", ":"]) => {
                    self.follow(&tokens[index..], module.to_vec());
                }
                ["struct" | "enum" | "trait", name, ..] | ["union", name, "{", ..]
                    if *name != "$" =>
                {
                    self.types.push(join(module, name));
                }
                // Anywhere else it may be an associated type, whose name its trait chose.
                ["type", name, ..] if within == "mod" => self.types.push(join(module, name)),
                ["unsafe" | "unsafe_code", ..] => self.has_unsafe = true,
                ["feature", "=", "\"cli\"", ..] => self.cli_conditions.push(within.into()),
                _ => {}
            }
        }
    }

    /// Adds to `path` the segments at the start of `tokens`, and notes each path that they lead to.
    fn follow(&mut self, tokens: &[TokenTree], mut path: ItemPath) {
        match tokens.first() {
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                let list: Vec<_> = group.stream().into_iter().collect();
                for branch in list.split(|token| word(token) == ",") {
                    if !branch.is_empty() {
                        self.follow(branch, path.clone());
                    }
                }
                return;
            }
            Some(TokenTree::Ident(name)) if name == "crate" => path.clear(),
            Some(TokenTree::Ident(name)) if name == "super" => _ = path.pop(),
            Some(TokenTree::Ident(name)) if name != "self" => path.push(name.to_string()),
            _ => {}
        }
        match tokens {
            [_, first, second, rest @ ..] if word(first) == ":" && word(second) == ":" => {
                self.follow(rest, path);
            }
            // An exported macro has no other path than the root's, even for calling itself.
            [_, mark, TokenTree::Group(_), ..] if word(mark) == "!" && path.len() == 1 => {}
            _ => self.imports.push(path),
        }
    }
}

/// A token's text, or a group's opening bracket.
fn word(token: &TokenTree) -> String {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => "{".into(),
        TokenTree::Group(_) => "(".into(),
        _ => token.to_string(),
    }
}

fn join(module: &[String], name: &str) -> ItemPath {
    [module, &[name.into()]].concat()
}
