//! The table of exports, and the macro that makes both it and the entry points.

use anyhip_runtime::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Abi {
    V5 = 5,
    V6 = 6,
    V7 = 7,
}

impl Abi {
    pub const fn from_number(number: u8) -> Self {
        match number {
            5 => Self::V5,
            6 => Self::V6,
            7 => Self::V7,
            _ => panic!("there is no such ABI"),
        }
    }
}

/// One row of the table.
pub struct Export {
    pub rules: &'static Rules,
    #[cfg(test)]
    pub node: &'static str,
    pub entries: &'static [(Abi, *const ())],
    /// The names of its parameters' types.
    #[cfg(test)]
    pub parameters: &'static [fn() -> &'static str],
    /// Calls it, with each argument made from the name of its type.
    #[cfg(test)]
    pub call_with: fn(&mut crate::bad_handles::Arguments<'_>, Abi),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Working,
    /// It works, but for what the text says.
    Limited(&'static str),
    /// AMD's runtime answers NotSupported too.
    NotInAmd,
    NotBuilt,
}

/// What the boundary does around a call. The methods are the options of `#[export(...)]`.
#[derive(Clone, Copy)]
pub struct Rules {
    pub name: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the coverage page reads it"))]
    pub support: Support,
    pub needs_device: bool,
    pub sets_last_error: bool,
    pub per_thread: bool,
    /// The status, if a capture forbids the call.
    pub during_capture: Option<Status>,
}

impl Rules {
    pub const fn new(name: &'static str) -> Self {
        let support = Support::Working;
        Self { name, support, needs_device: true, sets_last_error: true, per_thread: false, during_capture: None }
    }

    /// It neither starts the runtime nor fails for want of a device.
    pub const fn no_device(self) -> Self {
        Self { needs_device: false, ..self }
    }

    /// It does not return a status of its own, and leaves the last error alone. This implies `no_device`.
    pub const fn no_status(self) -> Self {
        Self { sets_last_error: false, ..self.no_device() }
    }

    /// The null stream stands for the thread's own default stream.
    pub const fn per_thread(self) -> Self {
        Self { per_thread: true, ..self }
    }

    /// It takes effect at once, so a capture would miss it.
    pub const fn immediate(self) -> Self {
        Self { during_capture: Some(Status::StreamCaptureUnsupported), ..self }
    }

    /// It works on the default stream, which would wait for the streams being captured.
    pub const fn synchronous(self) -> Self {
        Self { during_capture: Some(Status::StreamCaptureImplicit), ..self }
    }

    pub const fn limited(self, how: &'static str) -> Self {
        Self { support: Support::Limited(how), ..self }
    }

    pub const fn not_in_amd(self) -> Self {
        Self { support: Support::NotInAmd, ..self }
    }

    pub const fn not_built(self) -> Self {
        Self { support: Support::NotBuilt, ..self }
    }
}

/// Defines functions, an entry point for each `#[export(name, version node, options...)]` on them, and `EXPORTS`.
///
/// A function takes a [`Call`](crate::boundary::Call) and then its C parameters, and gives a `Result` of a
/// [`Reply`](crate::boundary::Reply). The version node says which ABIs have the export, unless a list such as `[6, 7]`
/// follows it.
macro_rules! exports {
    ($(
        $(#[doc = $doc:literal])*
        $(#[export $how:tt])+
        fn $body:ident $parameters:tt -> Result<$reply:ty> $block:block
    )*) => {
        $($(#[doc = $doc])* #[allow(clippy::too_many_arguments)] fn $body $parameters -> Result<$reply> $block)*

        pub const EXPORTS: &[$crate::export::Export] = &[$($(export!($how $body $parameters $reply),)+)*];
    };
}

macro_rules! export {
    (
        ($name:ident, $node:tt, [$($abi:literal),+] $(, $option:ident $(($value:expr))?)*)
        $body:ident $parameters:tt $reply:ty
    ) => {{
        const RULES: &$crate::export::Rules = &$crate::export::Rules::new(stringify!($name))$(.$option($($value)?))*;
        export!(@shared $body $parameters $reply);
        $crate::export::Export {
            rules: RULES,
            #[cfg(test)]
            node: stringify!($node),
            entries: &[$(export!(@entry $abi $name $node $parameters $reply)),+],
            #[cfg(test)]
            parameters: export!(@types $parameters),
            #[cfg(test)]
            call_with: export!(@call_with $parameters),
        }
    }};
    (($name:ident, $node:tt $($options:tt)*) $($rest:tt)*) => {
        export!(@abis $node ($name, $node) ($($options)*) $($rest)*)
    };

    (@abis 6.0 $($rest:tt)*) => { export!(@with [6, 7] $($rest)*) };
    (@abis 6.1 $($rest:tt)*) => { export!(@with [6, 7] $($rest)*) };
    (@abis 6.2 $($rest:tt)*) => { export!(@with [6, 7] $($rest)*) };
    (@abis 6.4 $($rest:tt)*) => { export!(@with [6, 7] $($rest)*) };
    (@abis 6.5 $($rest:tt)*) => { export!(@with [7] $($rest)*) };
    (@abis 7.1 $($rest:tt)*) => { export!(@with [7] $($rest)*) };
    (@abis 7.2 $($rest:tt)*) => { export!(@with [7] $($rest)*) };
    (@abis 7.14 $($rest:tt)*) => { export!(@with [7] $($rest)*) };
    (@abis 7.15 $($rest:tt)*) => { export!(@with [7] $($rest)*) };
    (@abis 7.16 $($rest:tt)*) => { export!(@with [7] $($rest)*) };
    (@abis 7.17 $($rest:tt)*) => { export!(@with [7] $($rest)*) };
    (@abis 7.18 $($rest:tt)*) => { export!(@with [7] $($rest)*) };
    (@abis $older:tt $($rest:tt)*) => { export!(@with [5, 6, 7] $($rest)*) };
    (@with $abis:tt ($name:ident, $node:tt) ($($options:tt)*) $($rest:tt)*) => {
        export!(($name, $node, $abis $($options)*) $($rest)*)
    };

    (@shared $body:ident ($call:tt: Call $(, $parameter:ident: $type:ty)* $(,)?) $reply:ty) => {
        #[inline(never)]
        #[allow(clippy::too_many_arguments)]
        fn shared($($parameter: $type,)* abi: $crate::export::Abi) -> <$reply as $crate::boundary::Reply>::C {
            let call = $crate::boundary::Call { abi, rules: RULES };
            call.cross(&[$((stringify!($parameter), &$parameter)),*], || self::$body(call $(, $parameter)*))
        }
    };
    (@types ($call:tt: Call $(, $parameter:ident: $type:ty)* $(,)?)) => { &[$(std::any::type_name::<$type>),*] };
    (@call_with ($call:tt: Call $(, $parameter:ident: $type:ty)* $(,)?)) => {
        |_arguments, abi| _ = shared($($crate::bad_handles::argument::<$type>(_arguments),)* abi)
    };
    (@entry $abi:literal $name:ident $node:tt ($call:tt: Call $(, $parameter:ident: $type:ty)* $(,)?) $reply:ty) => {{
        const ABI: $crate::export::Abi = $crate::export::Abi::from_number($abi);
        #[unsafe(export_name = concat!("anyhip", $abi, ".hip_", stringify!($node), ".", stringify!($name)))]
        extern "C" fn entry($($parameter: $type),*) -> <$reply as $crate::boundary::Reply>::C {
            shared($($parameter,)* ABI)
        }
        (ABI, entry as *const ())
    }};
}
