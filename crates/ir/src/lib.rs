//! The wave IR.
