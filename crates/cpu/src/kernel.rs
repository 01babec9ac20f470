//! A kernel's tiers: it is interpreted until code for its launch's shape is found in the cache, or has been earned.
//! Even the passes must be earned, unless it has a loop or a barrier. Code that `anyhip compile` made for any shape takes
//! the interpreter's place.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhip_check::{Checker, checker};
use anyhip_code_object::Kernel;
use anyhip_codegen::{
    Variant,
    cache::Key,
    cpu::{self as codegen, Program},
};
use anyhip_device::{ArgumentTemplate, Error, LoadedKernel, Result, settings::Engine as Choice};
use anyhip_interpret::Interpreter;
use anyhip_ir::{Function, Op, analysis::count_back_edges, launch::Engine, passes};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    device::{MAX_LDS_BYTES, MAX_THREADS_PER_COMPUTE_UNIT},
    float_mode::DefaultFloatMode,
    launch::MAX_RESIDENT_PER_THREAD,
    module::CpuModule,
};

/// What LLVM takes for any kernel, and for each value of its lowered IR.
const COMPILE_TIME: Duration = Duration::from_millis(10);
const COMPILE_TIME_PER_VALUE: Duration = Duration::from_micros(200);
/// The same, for each byte that it wrote for another shape.
const COMPILE_TIME_PER_BYTE: Duration = Duration::from_micros(5);
/// For each value of a kernel's literal IR, twice what it takes to lift it again and optimise it. The passes save about
/// half of the interpreter's time.
const OPTIMISE_TIME_PER_VALUE: Duration = Duration::from_micros(2);

pub struct CpuKernel {
    pub module: Arc<CpuModule>,
    pub kernel: Kernel,
    arguments: ArgumentTemplate,
    interpreted: OnceLock<Result<Arc<FirstTier>>>,
    checked: OnceLock<Result<Arc<anyhip_check::Kernel>>>,
    forms: Mutex<FxHashMap<Variant, Arc<Form>>>,
}

struct FirstTier {
    engine: Box<dyn Engine>,
    /// How long it must run for the next tier to pay.
    compile_time: Duration,
    /// In a literal tier, the place for the optimised one that follows it.
    optimised: Option<OnceLock<Option<Box<FirstTier>>>>,
}

impl FirstTier {
    fn interpreter(function: &Function) -> Self {
        let function = passes::lower(function);
        let compile_time = COMPILE_TIME + COMPILE_TIME_PER_VALUE * function.values().count() as u32;
        Self { engine: Box::new(Interpreter::new(&function)), compile_time, optimised: None }
    }

    fn literal(function: &Function) -> Self {
        let compile_time = OPTIMISE_TIME_PER_VALUE * function.insts.len() as u32;
        Self { compile_time, optimised: Some(OnceLock::new()), ..Self::interpreter(function) }
    }
}

/// A kernel as launches of one shape run it, and what they have learned of it.
pub struct Form {
    variant: Variant,
    /// `None` if it starts out compiled, or is being checked.
    first_tier: Option<Arc<FirstTier>>,
    /// `None` if it will never be compiled.
    compiled: OnceLock<Option<Program>>,
    may_compile: AtomicBool,
    interpreted_nanoseconds: AtomicU64,
    /// The time that a workgroup last took, or 0.
    pub group_nanoseconds: AtomicU64,
    /// A workgroup has been seen to wait, perhaps for an earlier one.
    pub waits: AtomicBool,
}

impl Form {
    fn first_tier(&self) -> &FirstTier {
        let tier = self.first_tier.as_ref().expect("a form has compiled code or a first tier");
        tier.optimised.as_ref().and_then(|optimised| optimised.get()?.as_deref()).unwrap_or(tier)
    }
}

/// However a compilation ends, nobody is left waiting for it.
struct Compiling(Arc<Form>);

impl Compiling {
    fn run(self, kernel: &CpuKernel) {
        match kernel.translating(|| kernel.compile(self.0.variant)) {
            Ok(program) => _ = self.0.compiled.set(Some(program)),
            Err(error) => eprintln!("anyhip: {error}; it stays in the interpreter"),
        }
    }
}

impl Drop for Compiling {
    fn drop(&mut self) {
        _ = self.0.compiled.set(None);
    }
}

impl CpuKernel {
    pub fn new(module: Arc<CpuModule>, kernel: Kernel) -> Arc<Self> {
        let arguments = ArgumentTemplate::new(&kernel);
        Arc::new(Self {
            module,
            kernel,
            arguments,
            interpreted: OnceLock::new(),
            checked: OnceLock::new(),
            forms: Mutex::default(),
        })
    }

    /// Gives a form that is ready to run, translating the kernel if it must.
    pub fn form(&self, variant: Variant) -> Result<Arc<Form>> {
        if let Some(form) = self.forms.lock().get(&variant) {
            return Ok(form.clone());
        }
        let form = Arc::new(self.translating(|| self.new_form(variant))?);
        Ok(self.forms.lock().entry(variant).or_insert(form).clone())
    }

    /// Constants are folded in the host's arithmetic, so the program's float mode must not apply.
    fn translating<T>(&self, step: impl FnOnce() -> T) -> T {
        let _mode = DefaultFloatMode::enter();
        self.module.statistics.translating(&self.kernel.name, step)
    }

    fn new_form(&self, variant: Variant) -> Result<Form> {
        let is_checked = self.checked()?.is_some();
        let choice = if is_checked { Choice::Interpret } else { self.module.shared.engine };
        let compiles = choice == Choice::Jit || choice == Choice::Auto && codegen::host().is_some();
        let mut compiled = compiles.then(|| self.cached(variant)).flatten();
        let mut first_tier = (compiles && compiled.is_none()).then(|| self.general(variant)).flatten();
        let is_cached = compiled.is_some() || first_tier.is_some();
        if compiles {
            self.module.statistics.count_cache_lookup(is_cached);
        }
        if !is_cached && choice == Choice::Jit {
            compiled = Some(self.compile(variant)?);
        } else if !is_cached && !is_checked {
            first_tier = Some(self.interpreted.get_or_init(|| self.interpret()).clone()?);
        }
        let may_compile = compiles && compiled.is_none();
        Ok(Form {
            variant,
            first_tier,
            may_compile: AtomicBool::new(may_compile),
            compiled: if may_compile { OnceLock::new() } else { compiled.into() },
            interpreted_nanoseconds: AtomicU64::new(0),
            group_nanoseconds: AtomicU64::new(0),
            waits: AtomicBool::new(false),
        })
    }

    /// The IR is not kept: a test suite has thousands of kernels, and lifting again is little beside compiling.
    fn lift(&self) -> Result<Function> {
        let literal = self.literal()?;
        Ok(if self.module.shared.engine == Choice::Literal { literal } else { passes::optimise(literal) })
    }

    fn literal(&self) -> Result<Function> {
        anyhip_lift::lift(&self.module.code, &self.kernel).map_err(|error| Error::Untranslatable(error.to_string()))
    }

    fn interpret(&self) -> Result<Arc<FirstTier>> {
        if self.module.shared.engine != Choice::Auto || codegen::host().is_none() {
            return Ok(Arc::new(FirstTier::interpreter(&self.lift()?)));
        }
        let literal = self.literal()?;
        // A workgroup cannot change tier, and one with a loop may run for any length of time. With barriers, it takes
        // the passes to find the words of LDS that waves must be given time to read.
        let needs_passes = count_back_edges(&literal) > 0 || literal.contains(|op| op == Op::Barrier);
        Ok(Arc::new(if needs_passes {
            FirstTier::interpreter(&passes::optimise(literal))
        } else {
            FirstTier::literal(&literal)
        }))
    }

    /// What runs in place of any tier, if the process is being checked.
    pub fn checked(&self) -> Result<Option<&Arc<anyhip_check::Kernel>>> {
        let prepare = |checker: &'static Checker| {
            Ok(checker.prepare(&self.module.code, &self.kernel, passes::lower(&self.lift()?)))
        };
        checker()
            .map(|checker| self.checked.get_or_init(|| prepare(checker)).as_ref().map_err(Error::clone))
            .transpose()
    }

    fn general(&self, variant: Variant) -> Option<Arc<FirstTier>> {
        let bytes = self.module.shared.cache.get(self.key(variant.general(&self.kernel)?))?;
        let compile_time = COMPILE_TIME + COMPILE_TIME_PER_BYTE * bytes.len() as u32;
        Some(Arc::new(FirstTier { engine: Box::new(Program::load(&bytes).ok()?), compile_time, optimised: None }))
    }

    fn key(&self, variant: Variant) -> Key {
        Key::new(&self.module.code, &self.kernel, (variant, codegen::host()))
    }

    fn cached(&self, variant: Variant) -> Option<Program> {
        Program::load(&self.module.shared.cache.get(self.key(variant))?).ok()
    }

    fn compile(&self, variant: Variant) -> Result<Program> {
        let failed =
            |error| Error::Untranslatable(format!("kernel {:?} cannot be compiled: {error}", self.kernel.name));
        let bytes = codegen::compile(&self.lift()?, &variant.facts(&self.kernel)).map_err(failed)?;
        let program = Program::load(&bytes).map_err(failed)?;
        self.module.shared.cache.put(self.key(variant), &bytes);
        Ok(program)
    }

    /// The best that the form has. A workgroup cannot change tier, so one that would outlast a compilation that has
    /// started waits for it.
    pub fn engine<'a>(&'a self, form: &'a Form) -> &'a dyn Engine {
        let compiled = form.compiled.get().or_else(|| {
            let is_long = Duration::from_nanos(form.group_nanoseconds.load(Relaxed)) > form.first_tier().compile_time;
            (is_long && !form.may_compile.load(Relaxed)).then(|| form.compiled.wait())
        });
        match compiled {
            Some(Some(program)) => program,
            _ => &*form.first_tier().engine,
        }
    }

    /// Counts time that a form has run for. Once that and the time that the launch has `ahead` of it come to what
    /// compiling costs, compiling starts; so whatever follows, at most twice the least possible time is spent.
    pub fn credit(self: &Arc<Self>, form: &Arc<Form>, spent: Duration, ahead: Duration) {
        if !form.may_compile.load(Relaxed) {
            return;
        }
        let before = Duration::from_nanos(form.interpreted_nanoseconds.fetch_add(spent.as_nanos() as u64, Relaxed));
        if ahead.saturating_add(before + spent) < form.first_tier().compile_time {
            return;
        }
        if let Some(optimised) = &form.first_tier().optimised {
            optimised.get_or_init(|| self.translating(|| Some(Box::new(FirstTier::interpreter(&self.lift().ok()?)))));
            return;
        }
        let Some(permit) = self.module.shared.compilers.permit() else { return };
        if form.may_compile.swap(false, Relaxed) {
            let (kernel, compiling) = (self.clone(), Compiling(form.clone()));
            permit.spawn(move || compiling.run(&kernel));
        }
    }
}

impl LoadedKernel for CpuKernel {
    fn arguments(&self) -> &ArgumentTemplate {
        &self.arguments
    }

    fn resident_workgroups(&self, work_items: u32, lds_bytes: u32) -> Result<u32> {
        let by_threads =
            MAX_THREADS_PER_COMPUTE_UNIT / work_items.max(1).next_multiple_of(self.kernel.descriptor.wave_size);
        Ok(by_threads.min(MAX_LDS_BYTES / lds_bytes.max(1)).min(MAX_RESIDENT_PER_THREAD as u32))
    }

    fn fill_cache(&self, workgroup: Option<[u16; 3]>) -> Result<()> {
        let exact = Variant::typical(&self.kernel, workgroup.unwrap_or(Variant::likely_workgroup(&self.kernel)));
        let is_known = workgroup.is_some() || self.kernel.required_group_size.is_some();
        let variant = exact.general(&self.kernel).filter(|_| !is_known).unwrap_or(exact);
        self.translating(|| self.cached(variant).map_or_else(|| self.compile(variant), Ok)).map(drop)
    }
}
