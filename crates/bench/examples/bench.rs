//! The library's part of `anywarp bench`, which builds much sooner than the whole command.

use clap::Parser;

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    suite: anywarp_bench::Suite,
}

fn main() -> anywarp_bench::Result {
    Arguments::parse().suite.run(&mut |text| {
        print!("{text}");
        Ok(())
    })
}
