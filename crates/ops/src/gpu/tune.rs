//! Finds the fastest of a few ways to do one thing, and remembers it in memory and on disk.

use std::any::Any;
use std::fmt::Debug;
use std::hash::Hash;

use anywarp_core::cache::{Cache, Key};
use anywarp_core::{Error, Result, Stream};

use super::launch::with_cache;

const ROUNDS: usize = 5;
/// In each round, so that the gaps between launches count for little.
const RUNS: usize = 3;
const MOST_REMEMBERED: usize = 4096;

/// Software devices and browsers are not timed, and compile small kernels much faster.
pub fn is_off(stream: &Stream) -> Result<bool> {
    Ok(stream.device().capabilities()?.is_software || cfg!(target_family = "wasm"))
}

/// What `choose` gave for the same `problem` before. Choosing anew can take as long as a launch.
pub fn remembered<Problem: Any + Eq + Hash + Send, Choice: Any + Copy + Send>(
    stream: &Stream,
    problem: Problem,
    choose: impl FnOnce() -> Result<Choice>,
) -> Result<Choice> {
    if let Some(known) =
        with_cache::<Problem, Choice, _>(stream.device(), |known| known.get(&problem).copied())
    {
        return Ok(known);
    }
    let choice = choose()?;
    with_cache(stream.device(), |known| {
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(problem, choice)
    });
    Ok(choice)
}

/// `class` stands for all problems that should get the same answer. `trial` is called only if they
/// have none yet, and gives a function that queues one run of a candidate. The first is the best guess.
pub fn fastest<Class, Candidate, Run>(
    stream: &Stream,
    class: &Class,
    candidates: &[Candidate],
    trial: impl FnOnce() -> Result<Run>,
) -> Result<Candidate>
where
    Class: Any + Clone + Debug + Eq + Hash + Send,
    Candidate: Any + Copy + Debug + Send,
    Run: Fn(Candidate) -> Result<()>,
{
    let device = stream.device();
    if let Some(known) = with_cache::<Class, Candidate, _>(device, |known| known.get(class).copied()) {
        return Ok(known);
    }
    let key =
        Key::new("tuning").with(device.kind()).with(&device.capabilities()?.name).with(format!("{class:?}"));
    // Without a cache, each process tunes again.
    let cache = Cache::open().ok();
    let saved = cache.as_ref().and_then(|cache| cache.get(&key)).map(|entry| entry.bytes);
    let name = |candidate: &Candidate| format!("{candidate:?}").into_bytes();
    let best = match candidates.iter().find(|candidate| Some(name(candidate)) == saved) {
        Some(&saved) => saved,
        None => match trial().and_then(|run| race(stream, candidates, run)) {
            Ok(best) => {
                let _ = cache.map(|cache| cache.put(&key, &name(&best)));
                best
            }
            // There may be no memory for the trial, or no timer. A real fault shows again in the real run.
            Err(_) => candidates[0],
        },
    };
    with_cache(device, |known| known.insert(class.clone(), best));
    Ok(best)
}

fn race<Candidate: Copy + Debug>(
    stream: &Stream,
    candidates: &[Candidate],
    run: impl Fn(Candidate) -> Result<()>,
) -> Result<Candidate> {
    // All are compiled first, and then take turns. A clock rate that changes spoils only one round.
    let mut compiled = Vec::new();
    for &candidate in candidates {
        match run(candidate) {
            Err(Error::Compile(reason)) => eprintln!("anywarp: note: {candidate:?} is left out: {reason}"),
            outcome => compiled.push(outcome.map(|()| candidate)?),
        }
    }
    let time = |&candidate: &Candidate| {
        let start = stream.record()?;
        (0..RUNS).try_for_each(|_| run(candidate))?;
        let end = stream.record()?;
        end.synchronize()?;
        Ok(end.elapsed_since(&start)?.as_secs_f64())
    };
    let rounds = (0..ROUNDS).map(|_| compiled.iter().map(time).collect()).collect::<Result<Vec<_>>>()?;
    compiled.get(winner(&rounds)).copied().ok_or_else(|| Error::Compile("no kernel compiles".into()))
}

/// The candidate whose median share of a round's time is least.
fn winner(rounds: &[Vec<f64>]) -> usize {
    let share = |index: usize| {
        let mut shares: Vec<_> =
            rounds.iter().map(|times| times[index] / times.iter().sum::<f64>()).collect();
        shares.sort_by(f64::total_cmp);
        shares[shares.len() / 2]
    };
    (0..rounds[0].len()).min_by(|&a, &b| share(a).total_cmp(&share(b))).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use anywarp_core::{Device, Error, Stream};

    #[test]
    fn a_candidate_that_does_not_compile_is_left_out() {
        let stream = Stream::new(Device::CPU).unwrap();
        let run = |candidate| if candidate == 7 { Ok(()) } else { Err(Error::Compile("refused".into())) };
        assert_eq!(super::race(&stream, &[5, 7], run).unwrap(), 7);
        assert!(super::race(&stream, &[5], run).is_err());
    }

    #[test]
    fn a_clock_that_speeds_up_does_not_favour_the_last_candidate() {
        assert_eq!(super::winner(&[vec![10.0, 12.0], vec![10.0, 12.0], vec![10.0, 3.0]]), 0);
    }
}
