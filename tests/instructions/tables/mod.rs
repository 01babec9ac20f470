//! The cases, by kind of instruction.

mod address;
mod atomic;
mod compare;
mod convert;
mod float;
mod flow;
mod integer;
mod lanes;
mod matrix;
mod memory;
mod scalar;
mod small_float;
mod texture;

use crate::harness::Table;

pub const TABLES: &[(&str, Table)] = &[
    ("scalar", scalar::table),
    ("integer", integer::table),
    ("float", float::table),
    ("convert", convert::table),
    ("small_float", small_float::table),
    ("matrix", matrix::table),
    ("compare", compare::table),
    ("lanes", lanes::table),
    ("flow", flow::table),
    ("memory", memory::table),
    ("atomic", atomic::table),
    ("texture", texture::table),
];
