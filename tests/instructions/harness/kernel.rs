//! The code around cases, which loads their operands and stores their results. Every family accepts its spellings.

use super::{Case, Operand, Place};

/// `v1` holds the lane's byte offset and `v2` zero. `s[8:9]` is a cursor into the workgroup's memory.
pub fn body(cases: &[&Case], lanes: usize) -> String {
    let mut code = Code { text: "v_lshlrev_b32 v1, 2, v0\nv_mov_b32 v2, 0\n".into(), lanes, start: 0, cursor: None };
    for case in cases {
        code.case(case);
        code.start += case.bytes();
    }
    code.text
}

struct Code {
    text: String,
    lanes: usize,
    /// Of the present case's memory.
    start: usize,
    cursor: Option<usize>,
}

macro_rules! emit {
    ($code:expr, $($line:tt)*) => {{
        let line = format!($($line)*);
        $code.text.extend([&line, "\n"]);
    }};
}

impl Code {
    fn case(&mut self, case: &Case) {
        let results = || case.operands.iter().filter(|operand| operand.is_result);
        case.operands.iter().for_each(|operand| self.load(operand));
        emit!(self, "s_waitcnt 0");
        case.operands.iter().for_each(|operand| self.copy_private(operand, true));
        case.operands.iter().for_each(|operand| self.copy_special(operand, true));
        emit!(self, "{}\ns_waitcnt 0", case.text);
        results().for_each(|operand| self.copy_special(operand, false));
        if case.operands.iter().any(|operand| operand.place == Place::Exec) {
            emit!(self, "s_mov_BW EXEC, -1");
        }
        results().for_each(|operand| self.copy_private(operand, false));
        results().for_each(|operand| self.store(operand));
    }

    fn point(&mut self, register: usize, offset: usize) {
        emit!(self, "s_add_u32 s{register}, s6, {offset}\ns_addc_u32 s{}, s7, 0", register + 1);
    }

    /// Moves the cursor if need be, and gives the word's offset from it.
    fn reach(&mut self, operand: &Operand, word: usize) -> usize {
        const REACH: usize = 2048;
        let stride = if operand.place.is_per_lane() { 4 * self.lanes } else { 4 };
        let offset = self.start + operand.bytes.start + word * stride;
        if !self.cursor.is_some_and(|cursor| (cursor..cursor + REACH).contains(&offset)) {
            self.point(8, offset);
            self.cursor = Some(offset);
        }
        offset - self.cursor.unwrap_or(offset)
    }

    fn load(&mut self, operand: &Operand) {
        if operand.place == Place::Global {
            return self.point(operand.register, self.start + operand.bytes.start);
        }
        for word in 0..operand.ty.words() {
            let (offset, register) = (self.reach(operand, word), operand.registers(word..word + 1));
            match operand.place.is_per_lane() {
                true => emit!(self, "global_load_dword {register}, v1, s[8:9] offset:{offset}"),
                false => emit!(self, "s_load_dword {register}, s[8:9], {offset}"),
            }
        }
    }

    fn store(&mut self, operand: &Operand) {
        for word in (0..operand.ty.words()).filter(|_| operand.place != Place::Global) {
            let (offset, register) = (self.reach(operand, word), operand.registers(word..word + 1));
            match operand.place.is_per_lane() {
                true => emit!(self, "global_store_dword v1, {register}, s[8:9] offset:{offset}"),
                false => emit!(self, "v_mov_b32 v3, {register}\nglobal_store_dword v2, v3, s[8:9] offset:{offset}"),
            }
        }
    }

    /// Between the operand's registers and LDS or scratch.
    fn copy_private(&mut self, operand: &Operand, inward: bool) {
        if !matches!(operand.place, Place::Lds | Place::Scratch) {
            return;
        }
        for word in 0..operand.ty.words() {
            let (register, lds) = (operand.registers(word..word + 1), operand.lds_address() + 4 * self.lanes * word);
            match (operand.place, inward) {
                (Place::Lds, true) => emit!(self, "ds_write_b32 v1, {register} offset:{lds}"),
                (Place::Lds, false) => emit!(self, "ds_read_b32 {register}, v1 offset:{lds}"),
                (_, true) => emit!(self, "scratch_store_dword v2, {register}, off offset:{}", 4 * word),
                (_, false) => emit!(self, "scratch_load_dword {register}, v2, off offset:{}", 4 * word),
            }
        }
        emit!(self, "s_waitcnt 0");
    }

    /// Between the operand's registers and the register that it stands for.
    fn copy_special(&mut self, operand: &Operand, inward: bool) {
        let (special, plain) = (operand.text(), operand.registers(0..operand.ty.words()));
        let (to, from) = if inward { (&special, &plain) } else { (&plain, &special) };
        match operand.place {
            Place::Vcc | Place::Exec => emit!(self, "s_mov_BW {to}, {from}"),
            Place::M0 => emit!(self, "s_mov_b32 {to}, {from}"),
            Place::Scc if inward => emit!(self, "s_cmp_lg_u32 {plain}, 0"),
            Place::Scc => emit!(self, "s_cselect_b32 {plain}, 1, 0"),
            _ => {}
        }
    }
}
