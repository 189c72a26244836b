//! Whether a fault was a read, a write or a fetch, which perf does not report.
//!
//! Only the instruction's address is recorded, not its registers. So an instruction that reads one
//! place and writes another, such as `movs`, is told only if one of them can be ruled out.
//!
//! Only x86-64 is decoded. Elsewhere, a fault on data is told only if its memory is not writable.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess, Register, UsedMemory};

/// No instruction of any processor is longer.
pub(crate) const LONGEST_INSTRUCTION: usize = 15;

/// What an instruction did to the address that faulted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// Also a read-modify-write, which the processor reports as a write.
    Write,
    Exec,
}

impl Access {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Exec => "exec",
        }
    }
}

/// What is known of one fault.
#[derive(Clone, Copy)]
pub(crate) struct FaultSite<'a> {
    pub address: u64,
    /// `None` in kernel mode.
    pub ip: Option<u64>,
    /// The `PROT_` bits of the address's mapping.
    pub protection: Option<u8>,
    pub is_file: bool,
    pub instruction: Option<&'a Instruction>,
}

impl FaultSite<'_> {
    pub fn access(&self) -> Option<Access> {
        let may = |bit: i32| self.protection.is_none_or(|bits| i32::from(bits) & bit != 0);
        if let Some(ahead) = self.ip.and_then(|ip| self.address.checked_sub(ip))
            && ahead < LONGEST_INSTRUCTION as u64
            && may(libc::PROT_EXEC)
        {
            // An instruction that crosses into a page faults at the first byte of that page.
            let length = if ahead == 0 { 1 } else { self.instruction?.length };
            if ahead < length {
                return Some(Access::Exec);
            }
        }
        let told = self.ip.zip(self.instruction).and_then(|(ip, code)| self.by_operands(ip, code));
        told.or((!may(libc::PROT_WRITE)).then_some(Access::Read))
    }

    fn by_operands(&self, ip: u64, instruction: &Instruction) -> Option<Access> {
        let hits = |operand: &&Operand| {
            let start = match operand.target {
                Target::Relative(distance) => ip.wrapping_add(distance),
                Target::Absolute(address) => address,
                Target::Stack | Target::Unknown => return false,
            };
            self.address.wrapping_sub(start) < operand.size
        };
        if let Some(operand) = instruction.operands.iter().find(hits) {
            return Some(operand.access);
        }
        let mut possible = instruction.operands.iter().filter(|operand| match operand.target {
            Target::Relative(_) | Target::Absolute(_) => false,
            Target::Stack => !self.is_file,
            Target::Unknown => true,
        });
        let first = possible.next()?.access;
        possible.all(|operand| operand.access == first).then_some(first)
    }
}

/// The memory operands of an x86-64 instruction, the implied ones included.
pub(crate) struct Instruction {
    length: u64,
    operands: Vec<Operand>,
}

struct Operand {
    access: Access,
    target: Target,
    size: u64,
}

enum Target {
    /// So many bytes from the instruction's start.
    Relative(u64),
    Absolute(u64),
    /// What `push` and `call` write.
    Stack,
    Unknown,
}

impl Instruction {
    /// Decodes the instruction that `bytes` start with.
    pub fn decode_x86_64(bytes: &[u8]) -> Option<Self> {
        let decoded = Decoder::with_ip(64, bytes, 0, DecoderOptions::NONE).decode();
        if decoded.is_invalid() {
            return None;
        }
        let operand = |used: &UsedMemory| {
            let access = match used.access() {
                OpAccess::None | OpAccess::NoMemAccess => return None,
                OpAccess::Read | OpAccess::CondRead => Access::Read,
                _ => Access::Write,
            };
            let is_fixed = (used.base(), used.index()) == (Register::None, Register::None)
                && !matches!(used.segment(), Register::FS | Register::GS)
                && used.memory_size().size() > 0;
            let target = match is_fixed {
                true if decoded.is_ip_rel_memory_operand() => Target::Relative(used.displacement()),
                true => Target::Absolute(used.displacement()),
                false if decoded.stack_pointer_increment() < 0 && access == Access::Write => {
                    Target::Stack
                }
                false => Target::Unknown,
            };
            Some(Operand { access, target, size: used.memory_size().size() as u64 })
        };
        let mut factory = InstructionInfoFactory::new();
        let operands = factory.info(&decoded).used_memory().iter().filter_map(operand).collect();
        Some(Self { length: decoded.len() as u64, operands })
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Exec, Read, Write};
    use super::*;

    const IP: u64 = 0x1_0ffe;
    const ELSEWHERE: u64 = 0x50_0000;
    const MOVSB: &[u8] = &[0xf3, 0xa4];
    const LOAD: &[u8] = &[0x48, 0x8b, 0x07];

    /// `kind` has the letters of a protection, and `f` for a file.
    fn access(code: &[u8], address: u64, kind: &str) -> Option<Access> {
        let bits = [('r', 1), ('w', 2), ('x', 4)].into_iter().filter(|bit| kind.contains(bit.0));
        let (protection, is_file) = (Some(bits.map(|bit| bit.1).sum()), kind.contains('f'));
        let instruction = Instruction::decode_x86_64(code);
        FaultSite { address, ip: Some(IP), protection, is_file, instruction: instruction.as_ref() }
            .access()
    }

    #[test]
    fn one_operand_decides() {
        assert_eq!(access(LOAD, ELSEWHERE, "rw"), Some(Read));
        // mov [rdi], al; inc dword [rdi]; lock cmpxchg [rdi], ecx; push rax; call +0
        let writes: [&[u8]; 5] =
            [&[0x88, 7], &[0xff, 7], &[0xf0, 0x0f, 0xb1, 0x0f], &[0x50], &[0xe8, 0, 0, 0, 0]];
        for code in writes {
            assert_eq!(access(code, ELSEWHERE, "rw"), Some(Write), "{code:x?}");
        }
    }

    #[test]
    fn a_copy_is_told_only_where_it_cannot_have_written() {
        assert_eq!(access(MOVSB, ELSEWHERE, "rwf"), None);
        assert_eq!(access(MOVSB, ELSEWHERE, "rf"), Some(Read));
    }

    #[test]
    fn an_indirect_call_reads_its_pointer_and_writes_the_stack() {
        // call [rip + 0x100]
        let through_table = [0xff, 0x15, 0, 1, 0, 0];
        assert_eq!(access(&through_table, IP + 0x106, "rw"), Some(Read));
        assert_eq!(access(&through_table, ELSEWHERE, "rw"), Some(Write));
        // call [rax]
        assert_eq!(access(&[0xff, 0x10], ELSEWHERE, "rwf"), Some(Read));
        assert_eq!(access(&[0xff, 0x10], ELSEWHERE, "rw"), None);
    }

    #[test]
    fn a_fetch_ends_with_its_instruction() {
        assert_eq!(access(&[], IP, "rxf"), Some(Exec));
        assert_eq!(access(LOAD, IP + 2, "rxf"), Some(Exec));
        assert_eq!(access(&[0x8b, 0x07], IP + 2, "rxf"), Some(Read));
        assert_eq!(access(&[], IP + 2, "rxf"), None);
    }
}
