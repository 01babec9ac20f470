//! Integer idioms that several instructions share.

use anyhip_ir::{Build, IntCondition, Type, Unary, Value};

use crate::wave::Wave;

impl Wave {
    pub fn shl_by(&self, x: Value, count: u32) -> Value {
        if count == 0 { x } else { self.shl(x, self.like(x, count.into())) }
    }

    pub fn shr_by(&self, x: Value, count: u32) -> Value {
        if count == 0 { x } else { self.shr_u(x, self.like(x, count.into())) }
    }

    pub fn and_with(&self, x: Value, mask: u64) -> Value {
        self.and(x, self.like(x, mask))
    }

    /// Adds nothing for zero.
    pub fn plus(&self, x: Value, offset: i64) -> Value {
        if offset == 0 { x } else { self.add(x, self.like(x, offset as u64)) }
    }

    pub fn is_zero(&self, x: Value) -> Value {
        self.eq(x, self.like(x, 0))
    }

    pub fn is_nonzero(&self, x: Value) -> Value {
        self.ne(x, self.like(x, 0))
    }

    pub fn is_negative(&self, x: Value) -> Value {
        self.lt_s(x, self.like(x, 0))
    }

    pub fn is_below(&self, x: Value, limit: u64) -> Value {
        self.lt_u(x, self.like(x, limit))
    }

    pub fn le_u(&self, x: Value, y: Value) -> Value {
        self.compare(IntCondition::LeU, x, y)
    }

    pub fn or_zero(&self, condition: Value, x: Value) -> Value {
        self.select(condition, x, self.like(x, 0))
    }

    /// Zero-extends or truncates.
    pub fn resize(&self, ty: Type, x: Value) -> Value {
        if ty.bits() < self.ty(x).bits() { self.truncate(ty, x) } else { self.zero_extend(ty, x) }
    }

    pub fn extend(&self, ty: Type, x: Value, signed: bool) -> Value {
        if signed { self.sign_extend(ty, x) } else { self.zero_extend(ty, x) }
    }

    pub fn half(&self, x: Value, high: bool) -> Value {
        if high { self.high(x) } else { self.low(x) }
    }

    pub fn with_half(&self, old: Value, high: bool, half: Value) -> Value {
        if high { self.pack(self.low(old), half) } else { self.pack(half, self.high(old)) }
    }

    /// The bit whose number is the `B32` `index`, modulo the width.
    pub fn bit_at(&self, x: Value, index: Value) -> Value {
        self.is_nonzero(self.and_with(self.shr_u(x, self.resize(self.ty(x), index)), 1))
    }

    /// `width` bits from `offset` up, or as many as there are.
    pub fn field(&self, x: Value, offset: u32, width: u32) -> Value {
        let shifted = self.shr_by(x, offset);
        if offset + width >= self.ty(x).bits() { shifted } else { self.and_with(shifted, (1 << width) - 1) }
    }

    pub fn extended_field(&self, x: Value, offset: u32, width: u32, signed: bool) -> Value {
        if !signed || width == 0 {
            return self.field(x, offset, width);
        }
        let above = self.ty(x).bits().saturating_sub(offset + width);
        self.shr_s(self.shl_by(x, above), self.like(x, (above + offset).into()))
    }

    /// As [`Self::extended_field`], for an `offset` below the width of `x`. Both it and `width` have the type of `x`.
    pub fn variable_field(&self, x: Value, offset: Value, width: Value, signed: bool) -> Value {
        if let (Some(offset), Some(width)) = (self.constant_of(offset), self.constant_of(width)) {
            return self.extended_field(x, offset as u32, width as u32, signed);
        }
        let shift_right = |x, count| if signed { self.shr_s(x, count) } else { self.shr_u(x, count) };
        let bits = self.like(x, self.ty(x).bits().into());
        let above = self.sub(bits, self.min_u(width, bits));
        self.or_zero(self.is_nonzero(width), shift_right(self.shl(shift_right(x, offset), above), above))
    }

    /// `old` with the low `width` bits of `x` at `offset`.
    pub fn with_field(&self, old: Value, offset: u32, width: u32, x: Value) -> Value {
        self.or(self.and_with(old, !(((1 << width) - 1) << offset)), self.shl_by(self.field(x, 0, width), offset))
    }

    /// Limits a signed number to a range.
    pub fn saturate(&self, x: Value, (least, most): (i64, i64)) -> Value {
        self.min_s(self.max_s(x, self.like(x, least as u64)), self.like(x, most as u64))
    }

    pub fn count_ones(&self, x: Value) -> Value {
        self.resize(Type::B32, self.unary(Unary::CountOnes, x))
    }

    /// The zeros that `count` finds before the first one, as a `B32`: -1 if there is no one.
    pub fn find_one(&self, count: Unary, x: Value) -> Value {
        self.select(self.is_zero(x), self.u32(u32::MAX), self.resize(Type::B32, self.unary(count, x)))
    }

    /// The entry at a `B32` index. An index past the end gives any of them.
    pub fn pick(&self, entries: &[Value], index: Value) -> Value {
        let mut level = entries.to_vec();
        for bit in 0..entries.len().next_power_of_two().ilog2() {
            let odd = self.is_nonzero(self.and_with(index, 1 << bit));
            let choose =
                |pair: &[Value]| if let [even, other] = *pair { self.select(odd, other, even) } else { pair[0] };
            level = level.chunks(2).map(choose).collect();
        }
        level[0]
    }
}
