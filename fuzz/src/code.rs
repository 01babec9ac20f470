//! Bundles, code objects, their metadata and their instructions.

use std::{collections::BTreeSet, fs, io::Write, ops::Range};

use anyhip_code_object::{CodeObject, bundles_in_file, container_length};
use anyhip_toolchain::Build;
use anyhow::{Context, Result};

const PROCESSORS: [&str; 3] = ["gfx1100", "gfx90a", "gfx1201"];

fn sample(targets: &[&str]) -> Build {
    Build::file("crates/code-object/tests/reading/sample.hip").targets(targets).flags(&["-nogpuinc"])
}

pub fn objects() -> Result<Vec<Vec<u8>>> {
    PROCESSORS.iter().map(|processor| Ok(fs::read(sample(&[processor]).code_object()?)?)).collect()
}

/// A plain bundle, a host object, clang's compressed bundle, and the oldest kind of compressed bundle.
pub fn bundles() -> Result<Vec<Vec<u8>>> {
    let build = sample(&PROCESSORS[..1]);
    let plain = fs::read(build.bundle()?)?;
    let header = [b"CCOB", &[1, 0, 0, 0][..], &(plain.len() as u32).to_le_bytes(), &[0; 8]].concat();
    let mut oldest = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
    oldest.write_all(&plain)?;
    let (host, newest) = (build.object()?, build.flags(&["--offload-compress"]).bundle()?);
    Ok(vec![plain, fs::read(host)?, fs::read(newest)?, oldest.finish()?])
}

fn use_all_of(code: &CodeObject) -> Result<()> {
    for name in code.kernel_names()? {
        let kernel = code.kernel(name)?;
        assert!(code.code_at(kernel.entry).is_some());
        assert!(kernel.arguments.iter().all(|argument| argument.offset + argument.size <= kernel.argument_bytes));
        assert!(kernel.grid_sync_offset().is_none_or(|offset| offset < kernel.argument_bytes));
    }
    for symbol in code.symbols()? {
        assert!(symbol.address + symbol.size <= code.image_bytes());
        assert!(code.symbol_at(symbol.address)?.is_some());
        code.pointer_at(symbol.address)?;
    }
    if code.image_bytes() < 1 << 20 {
        code.write_image(u64::MAX - 4095, &mut vec![0; code.image_bytes() as usize])?;
    }
    Ok(())
}

pub fn use_file(bytes: &[u8]) -> Result<()> {
    container_length(|count| bytes.get(..count).unwrap_or(bytes)).ok();
    for bundle in bundles_in_file(bytes.to_vec())? {
        bundle.entries().iter().filter(|it| it.target.is_some()).try_for_each(|it| use_all_of(&bundle.open(it)?))?;
    }
    Ok(())
}

pub fn lift_all(bytes: &[u8]) -> Result<()> {
    let code = CodeObject::parse(bytes.to_vec())?;
    use_all_of(&code)?;
    for kernel in code.kernels()? {
        anyhip_lift::lift(&code, &kernel)?.verify().expect("the lifter gives valid IR");
    }
    Ok(())
}

/// Where a code object that clang wrote has its metadata.
fn note_in(object: &[u8]) -> Result<Range<usize>> {
    let name = object.windows(8).position(|bytes| bytes == b"AMDGPU\0\0").context("there is no note")?;
    let bytes = u32::from_le_bytes(*object[name - 8..].first_chunk().context("there is no size")?);
    Ok(name + 8..name + 8 + bytes as usize)
}

/// A code object, and then the metadata of each.
pub fn notes() -> Result<Vec<Vec<u8>>> {
    let objects = objects()?;
    let notes = objects.iter().map(|object| Ok(object[note_in(object)?].to_vec()));
    [Ok(objects[0].clone())].into_iter().chain(notes).collect()
}

/// Puts `note` in place of the metadata of `object`, as far as there is room.
pub fn use_note(note: &[u8], object: &[u8]) -> Result<()> {
    let (place, mut object) = (note_in(object)?, object.to_vec());
    object[place].iter_mut().zip(note.iter().chain(std::iter::repeat(&0))).for_each(|(old, new)| *old = *new);
    use_all_of(&CodeObject::parse(object)?)
}

/// The sample's instructions, and the forms of operand that it lacks.
pub fn instructions() -> Result<Vec<Vec<u8>>> {
    let mut lines = BTreeSet::from(
        [
            "v_dual_mov_b32 v0, 0x10 :: v_dual_add_f32 v1, -1.0, v2",
            "v_add_f32_dpp v0, -|v1|, v2 quad_perm:[0,1,2,3] row_mask:0xf bank_mask:0xf bound_ctrl:1",
            "v_add_u32_sdwa v0, sext(v1), v2 dst_sel:BYTE_0 dst_unused:UNUSED_PAD src0_sel:WORD_1 src1_sel:DWORD",
            "v_fma_f16 v0.h, neg(0.5), v2.l, lit(0x1) op_sel:[0,0,0,1] clamp mul:2",
            "s_getreg_b32 ttmp1, hwreg(HW_REG_MODE, 0, 8)",
            "s_set_gpr_idx_on s0, gpr_idx(SRC0,DST)",
            "ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,16)",
            "global_atomic_add_u32 v0, v1, v2, s[0:1] offset:-4 th:TH_ATOMIC_RETURN scope:SCOPE_DEV",
        ]
        .map(String::from),
    );
    for object in objects()? {
        let code = CodeObject::parse(object)?;
        for kernel in code.kernels()? {
            let listing = anyhip_lift::assembly(&code, &kernel)?;
            lines.extend(listing.lines().filter_map(|line| Some(line.split_once(":  ")?.1.into())));
        }
    }
    Ok(lines.into_iter().map(String::into_bytes).collect())
}

pub fn parse_instruction(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(anyhip_lift::is_instruction)
}
