//! The objects that the dynamic loader has loaded, and their symbols.
//!
//! `dlsym` cannot serve: before glibc 2.34 a program need not have it, and it locks and allocates.
//! So this reads the list that every loader keeps for debuggers. That list begins with the objects of
//! the program's start, in the order in which symbols are searched, and those are never unloaded.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::NonNull;

use elf::abi;
use libc::Elf64_Sym;

use super::once::SetOnce;

/// The public start of `struct link_map`.
#[repr(C)]
pub(super) struct LoadedObject {
    base: usize,
    name: *const c_char,
    dynamic: *const DynamicEntry,
    next: Option<&'static LoadedObject>,
}

// SAFETY: these fields of an object that is never unloaded do not change, but for `next` of the last.
unsafe impl Sync for LoadedObject {}

#[repr(C)]
struct DynamicEntry {
    tag: i64,
    value: usize,
}

/// `struct r_debug`.
#[repr(C)]
struct ObjectList {
    version: c_int,
    first: Option<&'static LoadedObject>,
    breakpoint: usize,
    state: c_int,
    loader_base: usize,
}

unsafe extern "C" {
    /// The list in glibc, and a pointer to it in musl. Both symbols are weak.
    static _r_debug: ObjectList;
    static _dl_debug_addr: *const ObjectList;
    /// The linker defines this in each object.
    static _DYNAMIC: DynamicEntry;
}

fn list() -> Option<&'static ObjectList> {
    // SAFETY: a symbol that exists has the type above, and these parts of the list never change. The
    // volatile read hides from the compiler its belief that no symbol's address is null.
    unsafe {
        let (glibc, musl) =
            core::ptr::read_volatile(&(&raw const _r_debug, &raw const _dl_debug_addr));
        glibc.as_ref().or_else(|| musl.as_ref()?.as_ref())
    }
}

fn from(first: Option<&'static LoadedObject>) -> impl Iterator<Item = &'static LoadedObject> {
    core::iter::successors(first, |object| object.next)
}

pub(super) fn this_library() -> Option<&'static LoadedObject> {
    from(list()?.first).find(|object| object.is_this())
}

pub(super) fn dynamic_loader() -> Option<&'static LoadedObject> {
    let list = list()?;
    from(list.first).find(|object| object.base == list.loader_base)
}

/// The objects in which a function that this library replaces has its next definition: those after
/// it, up to the C library. Later ones may have come by `dlopen`, and may go at any time.
pub(super) fn later_objects() -> impl Iterator<Item = &'static LoadedObject> + Clone {
    let after = |object: &&LoadedObject| {
        if core::ptr::eq(*object, c_library()?) { None } else { object.next }
    };
    // It is empty if this library comes after the C library.
    let up_to_libc = core::iter::successors(list().and_then(|list| list.first), after);
    up_to_libc.skip_while(|object| !object.is_this()).skip(1)
}

/// There is none while the library is run as a program.
pub(super) fn c_library() -> Option<&'static LoadedObject> {
    static FOUND: SetOnce<&LoadedObject> = SetOnce::new();
    if let Some(found) = FOUND.get() {
        return Some(found);
    }
    // A function that both glibc and musl have, and that no library wraps.
    let found =
        from(list()?.first).find(|object| object.find(c"__ctype_get_mb_cur_max").is_some())?;
    FOUND.set(found);
    Some(found)
}

/// A function or a variable of the C library's own.
pub(super) fn in_libc(name: &CStr) -> Option<NonNull<c_void>> {
    c_library()?.find(name)
}

pub(super) fn is_glibc() -> bool {
    in_libc(c"gnu_get_libc_version").is_some()
}

/// Whether another copy of this library comes before it, and so gets every call first.
pub(super) fn has_earlier_copy() -> bool {
    let mut earlier =
        from(list().and_then(|list| list.first)).take_while(|object| !object.is_this());
    earlier.any(|object| object.find(c"faultmap_untag").is_some())
}

/// # Safety
///
/// `F` is the type of a pointer to the function at this address.
pub(super) unsafe fn as_function<F>(address: NonNull<c_void>) -> F {
    const { assert!(size_of::<F>() == size_of::<NonNull<c_void>>()) };
    // SAFETY: the caller's promise.
    unsafe { core::mem::transmute_copy(&address) }
}

impl LoadedObject {
    /// As the loader was given it, or found it.
    pub fn path(&self) -> &CStr {
        // SAFETY: the loader keeps a name for each object.
        unsafe { CStr::from_ptr(self.name) }
    }

    fn is_this(&self) -> bool {
        self.dynamic == &raw const _DYNAMIC
    }

    /// The address of a symbol that this object defines, in its default version.
    pub fn find(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the tables are those that the loader itself searches.
        let symbol = unsafe { self.symbol(name) }?;
        let address = self.base.wrapping_add(symbol.st_value as usize);
        let address = core::ptr::with_exposed_provenance_mut::<c_void>(address);
        if symbol.st_info & 0xf != abi::STT_GNU_IFUNC {
            return NonNull::new(address);
        }
        // SAFETY: such a symbol is a function that picks the definition for this processor.
        unsafe {
            let pick: extern "C" fn(u64) -> *mut c_void = core::mem::transmute(address);
            NonNull::new(pick(libc::getauxval(libc::AT_HWCAP)))
        }
    }

    /// # Safety
    ///
    /// The object's symbol, string, version and hash tables are well formed.
    unsafe fn symbol(&self, name: &CStr) -> Option<&Elf64_Sym> {
        const IS_OLD_VERSION: u16 = 0x8000;
        let (symbols, names) =
            (self.table::<Elf64_Sym>(abi::DT_SYMTAB)?, self.table(abi::DT_STRTAB)?);
        let versions = self.table::<u16>(abi::DT_VERSYM);
        // SAFETY: each index comes from the object's hash table, and the caller vouches for the rest.
        unsafe {
            let definition = |index: u32| {
                let symbol = &*symbols.add(index as usize);
                let version = versions.map_or(0, |versions| *versions.add(index as usize));
                let is_it = symbol.st_shndx != abi::SHN_UNDEF
                    && version & IS_OLD_VERSION == 0
                    && CStr::from_ptr(<*const c_char>::add(names, symbol.st_name as usize)) == name;
                is_it.then_some(symbol)
            };
            match self.table(abi::DT_GNU_HASH) {
                Some(table) => gnu_candidates(table, name).find_map(definition),
                None => sysv_candidates(self.table(abi::DT_HASH)?, name).find_map(definition),
            }
        }
    }

    fn table<T>(&self, tag: i64) -> Option<*const T> {
        // SAFETY: the dynamic section ends with `DT_NULL`.
        let entries = (0..).map(|at| unsafe { &*self.dynamic.add(at) });
        let found = entries.take_while(|entry| entry.tag != abi::DT_NULL).find(|e| e.tag == tag)?;
        // glibc has turned most such offsets into addresses, and musl none. An object can be linked for
        // any address, so the one to take is that which lies near the rest of the object.
        let candidates = [found.value, self.base.wrapping_add(found.value)];
        let address = candidates.into_iter().min_by_key(|at| at.abs_diff(self.dynamic.addr()))?;
        Some(core::ptr::with_exposed_provenance(address))
    }
}

/// The indices of the symbols that may have this name.
///
/// # Safety
///
/// `table` is a `DT_GNU_HASH` table.
unsafe fn gnu_candidates(table: *const u32, name: &CStr) -> impl Iterator<Item = u32> {
    // SAFETY: the table is four counts, a filter of 64-bit words, the buckets, and a hash for each
    // symbol from `first` on. The lowest bit of a hash marks the last symbol of its bucket.
    let word = move |at: u32| unsafe { *table.add(at as usize) };
    let (bucket_count, first, buckets) = (word(0), word(1), 4 + 2 * word(2));
    let hash_of = move |index: u32| word(buckets + bucket_count + (index - first));
    let hash = elf::hash::gnu_hash(name.to_bytes());
    let start = hash.checked_rem(bucket_count).map(|bucket| word(buckets + bucket));
    let next = move |index: &u32| (hash_of(*index) & 1 == 0).then_some(index + 1);
    core::iter::successors(start.filter(|index| *index != 0), next)
        .filter(move |index| hash_of(*index) | 1 == hash | 1)
}

/// # Safety
///
/// `table` is a `DT_HASH` table.
unsafe fn sysv_candidates(table: *const u32, name: &CStr) -> impl Iterator<Item = u32> {
    // SAFETY: the table is two counts, the buckets, and for each symbol the next one of its bucket.
    let word = move |at: u32| unsafe { *table.add(at as usize) };
    let bucket = elf::hash::sysv_hash(name.to_bytes()).checked_rem(word(0));
    let next = move |index: &u32| Some(word(2 + word(0) + index));
    core::iter::successors(bucket.map(|at| word(2 + at)), next).take_while(|index| *index != 0)
}
