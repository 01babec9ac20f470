//! Branches and loops as compilers write them, and as they do not.

use super::{Feature::*, Generator, lines, simple};
use crate::shrink::{Piece, Statement};

impl Generator {
    pub fn control(&mut self) -> Option<Piece> {
        let pieces = match self.random.u8(..16) {
            0..3 => self.divergent_if(),
            3..5 => self.divergent_if_else(),
            5..9 => self.divergent_loop(),
            9 if self.has(Scalars) => self.uniform_if(),
            10 if self.has(Scalars) => self.uniform_loop(),
            11 if self.has(Exits) => self.leave(),
            12 if self.has(CrossLane) && !self.has(Revival) && !self.has(Jumps) => self.waterfall(),
            13 if self.has(Revival) => self.enclose("s_or_saveexec_BW SAVED, -1\n...\ns_mov_BW EXEC, SAVED"),
            14 if self.has(Jumps) => {
                let jumps =
                    ["9:", "9:", "s_bitcmp1_b32 $s, $k\ns_cbranch_scc1 9f", "s_cbranch_execz 9f", "s_cbranch_vccz 9f"];
                let jump = self.random.choice(jumps)?;
                return Some(simple(self.fill(jump)));
            }
            15 if self.has(Lds) && self.depth == 0 && !self.has(Exits) && !self.has(Jumps) => self.exchange(),
            _ => return None,
        };
        Some(Piece::Inner(Statement(pieces)))
    }

    /// Fills a template in which `...` is a block, `SAVED`, `OTHER`, `vCOUNT` and `sCOUNT` are this depth's registers,
    /// and `#A` and `#B` its labels. Lines that end in `?` may be left out.
    fn enclose(&mut self, template: &str) -> Vec<Piece> {
        let depth = self.depth;
        let wanted = template.lines().filter(|line| !line.ends_with('?') || self.random.u8(..4) != 0);
        let mut text = wanted.map(|line| line.trim_end_matches('?')).collect::<Vec<_>>().join("\n");
        for (name, meaning) in [
            ("SAVED", self.pair(40 + 4 * depth)),
            ("OTHER", self.pair(42 + 4 * depth)),
            ("vCOUNT", format!("v{}", 16 + depth)),
            ("sCOUNT", format!("s{}", 20 + depth)),
            ("#A", (10 + 2 * depth).to_string()),
            ("#B", (11 + 2 * depth).to_string()),
        ] {
            text = text.replace(name, &meaning);
        }
        let mut pieces = Vec::new();
        for (number, part) in self.fill(&text).split("...").enumerate() {
            pieces.extend(if number == 0 { Vec::new() } else { self.block() });
            pieces.push(lines(part.trim()));
        }
        pieces
    }

    /// Narrows EXEC, and leaves the old one in `SAVED`.
    fn narrow(&mut self) -> &'static str {
        [
            "v_cmp_$c $M, $x, $v\ns_and_saveexec_BW SAVED, $M",
            "v_and_b32 v4, 1, $v\nv_cmp_eq_u32 VCC, 1, v4\ns_and_saveexec_BW SAVED, VCC",
            "s_and_saveexec_BW SAVED, $m",
            "s_mov_BW SAVED, EXEC\nv_cmpx_$c $x, $v",
            "s_mov_BW SAVED, EXEC\ns_and_BW $t, SAVED, $m\ns_mov_BW EXEC, $t",
        ][self.random.usize(..5)]
    }

    fn divergent_if(&mut self) -> Vec<Piece> {
        let narrow = self.narrow();
        self.enclose(&format!("{narrow}\ns_cbranch_execz #Af?\n...\n#A:\ns_or_BW EXEC, EXEC, SAVED"))
    }

    fn divergent_if_else(&mut self) -> Vec<Piece> {
        let narrow = self.narrow();
        let flips =
            ["s_and_not1_saveexec_BW SAVED, SAVED", "s_or_saveexec_BW SAVED, SAVED\ns_xor_BW EXEC, EXEC, SAVED"];
        let flip = flips[self.random.usize(..2)];
        self.enclose(&format!(
            "{narrow}\ns_xor_BW SAVED, EXEC, SAVED\ns_cbranch_execz #Af?\n...\n#A:\n{flip}\n\
             s_cbranch_execz #Bf?\n...\n#B:\ns_or_BW EXEC, EXEC, SAVED"
        ))
    }

    /// `SAVED` gathers the lanes that are done. Each lane counts down, or the wave does.
    fn divergent_loop(&mut self) -> Vec<Piece> {
        let (start, test) = [
            ("v_and_b32 vCOUNT, 3, $v", "v_add_nc_u32 vCOUNT, -1, vCOUNT\nv_cmp_gt_i32 $M, 0, vCOUNT"),
            (
                "v_and_b32 vCOUNT, 3, $v\ns_mov_b32 sCOUNT, 0",
                "s_add_i32 sCOUNT, sCOUNT, 1\nv_add_nc_u32 $v, sCOUNT, $v?\nv_cmp_gt_i32 $M, sCOUNT, vCOUNT",
            ),
            (
                "s_mov_b32 sCOUNT, 3",
                "s_add_i32 sCOUNT, sCOUNT, -1\ns_cmp_lt_i32 sCOUNT, 0\ns_cselect_BW $t, -1, 0\nv_cmp_$c $M, $x, $v\n\
                 s_or_BW $t, $t, $M\ns_and_BW $M, EXEC, $t",
            ),
        ][self.random.usize(..3)];
        let latches = ["s_cbranch_execnz #Ab", "s_cbranch_execz #Bf\ns_branch #Ab\n#B:"];
        let latch = latches[self.random.usize(..2)];
        self.loops.push(self.depth);
        let pieces = self.enclose(&format!(
            "{start}\ns_mov_BW SAVED, 0\n#A:\n...\n{test}\ns_or_BW SAVED, $M, SAVED\n\
             s_and_not1_BW EXEC, EXEC, SAVED\n{latch}\ns_or_BW EXEC, EXEC, SAVED"
        ));
        self.loops.pop();
        pieces
    }

    fn uniform_if(&mut self) -> Vec<Piece> {
        let tests = [
            "s_cmp_lt_i32 $s, $s\ns_cbranch_scc1",
            "s_bitcmp0_b32 $s, $k\ns_cselect_BW $t, -1, 0\ns_and_BW VCC, EXEC, $t\ns_cbranch_vccnz",
            "s_bitcmp0_b32 $s, $k\ns_cselect_BW $t, -1, 0\ns_and_not1_BW VCC, EXEC, $t\ns_cbranch_vccz",
            "v_cmp_$c VCC, $x, $v\ns_cbranch_vccz",
            "s_and_BW $t, $m, $m\ns_cbranch_scc0",
        ];
        let test = tests[self.random.usize(..if self.has(CrossLane) { 5 } else { 3 })];
        let rest = ["#A:", "s_branch #Bf\n#A:\n...\n#B:"][self.random.usize(..2)];
        self.enclose(&format!("{test} #Af\n...\n{rest}"))
    }

    fn uniform_loop(&mut self) -> Vec<Piece> {
        let latch = "s_add_i32 sCOUNT, sCOUNT, -1\ns_cmp_ge_i32 sCOUNT, 0\ns_cbranch_scc1 #Ab";
        self.enclose(&format!("s_and_b32 sCOUNT, $s, 3\n#A:\n...\n{latch}"))
    }

    /// Some lanes break out of a loop or end, and are taken out of the masks that would bring them back.
    fn leave(&mut self) -> Vec<Piece> {
        let target = self.loops.last().copied().filter(|_| self.random.u8(..4) != 0);
        let mut text = "v_cmp_$c $t, $x, $v\ns_and_not1_BW EXEC, EXEC, $t".to_owned();
        for depth in target.unwrap_or(0)..self.depth {
            let operation = if Some(depth) == target { "or" } else { "and_not1" };
            text += &format!("\ns_{operation}_BW {0}, {0}, $t", self.pair(40 + 4 * depth));
        }
        if self.depth == 0 {
            text += "\ns_cbranch_execnz #Af\ns_endpgm\n#A:";
        }
        self.enclose(&text)
    }

    /// Runs a block once for each value that some lane has.
    fn waterfall(&mut self) -> Vec<Piece> {
        let features = self.features.clone();
        self.features.retain(|&feature| feature != Exits);
        let pieces = self.enclose(
            "v_and_b32 vCOUNT, 3, $v\ns_mov_BW OTHER, EXEC\n#A:\nv_readfirstlane_b32 $S, vCOUNT\n\
             v_cmp_eq_u32 VCC, $S, vCOUNT\ns_and_saveexec_BW SAVED, VCC\n...\ns_xor_BW EXEC, EXEC, SAVED\n\
             s_cbranch_execnz #Ab\ns_mov_BW EXEC, OTHER",
        );
        self.features = features;
        pieces
    }

    /// Reads the LDS of a work-item in any wave.
    fn exchange(&mut self) -> Vec<Piece> {
        let last = 16 * (self.threads - 1);
        self.enclose(&format!("s_barrier\nv_sub_nc_u32 v4, {last}, v3\nds_load_b32 $v, v4\ns_waitcnt 0\ns_barrier"))
    }
}
