//! `anywarp bench`: times the kernel library beside a peer. It serves the command, and is no stable API.

mod attention;
mod case;
mod ceiling;
mod conv;
mod decode;
mod gemm;
mod norms;
mod peer;
mod pointwise;
mod report;
mod timing;

use anywarp_core::{Device, Stream};

use self::case::{Case, Inputs, Scale};
use self::ceiling::Ceilings;
pub use self::ceiling::copy_bandwidth;
use self::peer::Peer;
use self::report::{Measurement, Report};
pub use self::timing::{median, seconds_per_call};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(clap::Subcommand)]
pub enum Suite {
    /// Matrix products: square, odd and skinny
    Gemm(Options),
    /// Norms, softmax and other work along rows, forward and backward
    Norms(Options),
    /// Flash attention: forward, backward and decoding
    Attention(Options),
    /// Convolution and max pooling: ResNet's and MobileNet's layers, forward and backward
    Conv(Options),
    /// A language model: its prompt, and its steps of decoding
    Decode(decode::Options),
}

#[derive(clap::Args)]
pub struct Options {
    /// As `anywarp devices` names it [default: $ANYWARP_DEVICE, else the best]
    #[arg(long, value_name = "D")]
    device: Option<Device>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Run only the cases whose names contain TEXT; can be given more than once
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Leave out the peer, which is NumPy or PyTorch in $ANYWARP_PYTHON, else in python3
    #[arg(long)]
    no_peer: bool,
}

/// Ours and the peer's take turns, so that both meet the same clock rates and neighbours.
const ROUNDS: usize = 3;

impl Suite {
    pub fn run(self, print: &mut dyn FnMut(&str) -> Result) -> Result {
        let (list, options): (fn(Scale) -> Vec<Case>, _) = match self {
            Suite::Gemm(options) => (gemm::cases, options),
            Suite::Norms(options) => (norms::cases, options),
            Suite::Decode(options) => return decode::run(options, print),
            Suite::Attention(options) => (attention::cases, options),
            Suite::Conv(options) => (conv::cases, options),
        };
        let device = options.device.map_or_else(Device::from_env, Ok)?;
        let stream = Stream::new(device)?;
        let (cases, others): (Vec<_>, Vec<_>) = list(Scale::of(device)?).into_iter().partition(|case| {
            options.only.is_empty() || options.only.iter().any(|text| case.name.contains(text))
        });
        if cases.is_empty() {
            let names: Vec<_> = others.iter().map(|case| &*case.name).collect();
            return Err(format!("--only matches none of these cases:\n  {}", names.join("\n  ")).into());
        }
        let mut peer = if options.no_peer { None } else { Peer::start(device)? };
        let mut ceilings = Ceilings::new(&stream)?;
        let mut report = Report::new(device, ceilings.bandwidth, &cases)?;
        if !options.json {
            print(&report.heading())?;
        }
        for case in &cases {
            let measurement = measure(case, &stream, &mut ceilings, peer.as_mut())?;
            if !options.json {
                print(&report.line(&measurement))?;
            }
            report.cases.push(measurement);
        }
        if options.json { print(&(serde_json::to_string_pretty(&report)? + "\n")) } else { Ok(()) }
    }
}

fn measure(
    case: &Case,
    stream: &Stream,
    ceilings: &mut Ceilings,
    mut peer: Option<&mut Peer>,
) -> Result<Measurement> {
    let mut inputs = Inputs::new(stream);
    let run = (case.prepare)(&mut inputs)?;
    let path = run(stream)?;
    let peer_name =
        peer.as_mut().map(|peer| peer.prepare(&case.peer, &inputs.described)).transpose()?.flatten();
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.extend(seconds_per_call(stream, || run(stream).map(drop))?);
        if let Some(peer) = peer.as_mut().filter(|_| peer_name.is_some()) {
            theirs.extend(peer.seconds_per_call()?);
        }
    }
    let theirs = peer_name.map(|name| (name, median(theirs)));
    Ok(Measurement::new(case, median(ours), ceilings.least_seconds(case)?, &path, theirs))
}
