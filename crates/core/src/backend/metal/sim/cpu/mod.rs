//! The engine that runs MSL on the CPU, and checks all that it does.

mod abi;
mod arithmetic;
mod instrument;
mod kernel;
mod memory;
mod order;
mod product;
mod run;

use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use self::kernel::{Kernel, Source};
use self::memory::{AddressSpace, Made, Memory};
use self::run::Runner;
use super::replay::{Buffer, Pipeline, Step, replay};
use super::{front, nvidia};
use crate::backend::cpu::host::{page_bytes, total_memory};
use crate::backend::metal::api::{Api, CompileOptions, Encoder, Facts, Failure, NewPipeline, StorageMode};

type Outcome = Arc<OnceLock<Result<f64, Failure>>>;
type Job = (Vec<Step<Memory, Kernel>>, Outcome);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Unified,
    /// The GPU has memory of its own.
    Discrete,
    /// Single precision flushes subnormals to zero, as Metal may.
    Flushing,
    /// As `Discrete`, but dispatches are left out.
    Dry,
}

#[derive(Default)]
pub struct OnCpu {
    mode: Mode,
    /// Where to leave each shader's PTX.
    ptx_folder: Option<PathBuf>,
    space: Arc<Mutex<AddressSpace>>,
    /// Work runs on another thread, as it does on a GPU, so that a missing wait shows.
    queue: OnceLock<Option<Sender<Job>>>,
}

impl OnCpu {
    pub fn new(mode: Mode, ptx_folder: Option<PathBuf>) -> OnCpu {
        OnCpu { mode, ptx_folder, ..Default::default() }
    }

    fn start(&self) -> Option<Sender<Job>> {
        let (queue, jobs) = channel::<Job>();
        let (mut runner, start) = (Runner::new(self.space.clone(), self.mode)?, Instant::now());
        let work = move || {
            for (steps, outcome) in jobs {
                let ran = steps.into_iter().try_for_each(|step| runner.run(&step));
                let _ = outcome.set(ran.map(|()| start.elapsed().as_secs_f64()));
            }
        };
        std::thread::Builder::new().name("metal-sim".into()).spawn(work).ok().map(|_| queue)
    }
}

fn working_set_bytes() -> u64 {
    static BYTES: OnceLock<u64> = OnceLock::new();
    *BYTES.get_or_init(|| total_memory() as u64 / 2)
}

impl Api for OnCpu {
    type Buffer = Arc<Buffer<Memory>>;
    type Library = Source;
    type Pipeline = Arc<Pipeline<Kernel>>;
    type CommandBuffer = Outcome;

    fn facts(&self) -> Facts {
        Facts {
            unified_memory: matches!(self.mode, Mode::Unified | Mode::Flushing),
            ..super::facts("Metal simulator".into(), working_set_bytes())
        }
    }

    fn new_buffer(&self, bytes: u64, mode: StorageMode) -> Made {
        memory::allocate(&self.space, bytes, mode, working_set_bytes())
    }

    unsafe fn new_buffer_no_copy(&self, host: *mut u8, bytes: usize) -> Made {
        let is_whole_pages = bytes > 0 && (host.addr() | bytes).is_multiple_of(page_bytes());
        is_whole_pages.then(|| memory::wrap(&self.space, host, bytes as u64, None)).flatten()
    }

    fn new_library(&self, source: &str, options: CompileOptions) -> Result<Source, Failure> {
        let library = front::compile(source, options.version)?;
        if let Some(folder) = &self.ptx_folder {
            nvidia::prepare(folder, source, &library)?;
        }
        Ok(Source { text: source.into(), library, strict: options.strict })
    }

    fn new_pipeline(&self, library: &Source, name: &str) -> Result<NewPipeline<Self::Pipeline>, Failure> {
        kernel::build(library, name).map(super::new_pipeline)
    }

    fn load_performance_shaders(&self) -> Result<(), String> {
        Ok(())
    }

    fn commit(&self, encoders: &[Encoder<'_, Self>]) -> Result<Outcome, Failure> {
        let (steps, outcome) = (replay(encoders)?, Outcome::default());
        let queue = self.queue.get_or_init(|| self.start()).as_ref();
        let sent = queue.and_then(|queue| queue.send((steps, outcome.clone())).ok());
        sent.map(|()| outcome)
            .ok_or_else(|| Failure::new(Failure::OUT_OF_MEMORY, "the simulator cannot start its thread"))
    }

    fn outcome(&self, commands: &Outcome) -> Option<Result<f64, Failure>> {
        commands.get().cloned()
    }

    fn wait(&self, commands: &Outcome) {
        commands.wait();
    }
}
