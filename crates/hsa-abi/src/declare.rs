//! Macros that declare an item and, for the test, the facts about its C counterpart that must hold.

/// A C++ expression, and the value that we take it to have.
#[cfg(test)]
pub type Fact = (String, u64);

/// C enumerations. A client may pass any number, so each is a number with names and not a Rust `enum`.
macro_rules! enumerations {
    ($($(#[$doc:meta])* $name:ident($type:ty) { $($prefix:literal { $($constant:ident = $value:expr),* $(,)? })* })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            #[repr(transparent)]
            pub struct $name(pub $type);

            impl $name {
                $($(pub const $constant: Self = Self($value);)*)*

                /// Its name in C.
                pub fn name(self) -> Option<&'static str> {
                    let names = [$($((Self::$constant, concat!($prefix, stringify!($constant))),)*)*];
                    names.into_iter().find_map(|(value, name)| (value == self).then_some(name))
                }
            }
        )*

        #[cfg(test)]
        pub(crate) fn enumeration_facts() -> Vec<crate::declare::Fact> {
            vec![$($($((concat!($prefix, stringify!($constant)).into(), $name::$constant.0 as u64),)*)*)*]
        }
    };
}

/// C structures. A field that has no name in C after it is not looked up.
macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident = $c:literal {
        $($(#[$field_doc:meta])* $field:ident: $type:ty $(= $c_field:literal)?),* $(,)?
    })*) => {
        $(
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            #[repr(C)]
            $(#[$doc])*
            pub struct $name { $($(#[$field_doc])* pub $field: $type),* }
        )*

        #[cfg(test)]
        pub(crate) fn structure_facts() -> Vec<crate::declare::Fact> {
            vec![$(
                (concat!("sizeof(", $c, ")").into(), size_of::<$name>() as u64),
                (concat!("alignof(", $c, ")").into(), align_of::<$name>() as u64),
                $($((concat!("offsetof(", $c, ", ", $c_field, ")").into(), std::mem::offset_of!($name, $field) as u64),)?)*
            )*]
        }
    };
}

/// Modules of [`Attribute`](crate::Attribute)s.
macro_rules! attributes {
    ($($(#[$doc:meta])* $module:ident { $($prefix:literal { $($name:ident: $type:ty = $number:expr),* $(,)? })* })*) => {
        $(
            $(#[$doc])*
            pub mod $module {
                use super::*;

                pub enum Of {}

                $($(pub const $name: Attribute<Of, $type> = Attribute { number: $number, value: PhantomData };)*)*
            }
        )*

        #[cfg(test)]
        pub fn facts() -> Vec<crate::declare::Fact> {
            vec![$($($((concat!($prefix, stringify!($name)).into(), $module::$name.number.into()),)*)*)*]
        }
    };
}

/// The type of each function, under its own name.
macro_rules! functions {
    ($facts:ident: $(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        $(pub type $name = unsafe extern "C" fn($($parameter: $type),*) $(-> $result)?;)*

        #[cfg(test)]
        pub fn $facts() -> Vec<crate::declare::Fact> {
            let shape = |sizes: &[usize]| sizes.iter().fold(1, |shape, &size| shape * 16 + size as u64);
            vec![$((
                concat!("shape(", stringify!($name), ")").into(),
                shape(&[$(size_of::<$type>(),)* $(size_of::<$result>())?]),
            )),*]
        }
    };
}
