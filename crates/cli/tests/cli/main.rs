//! The `anywarp` command, as users meet it.

mod bad_input;
mod cc;
mod faults;
mod gguf;
mod launch;
mod run;
mod runtime;
mod sandbox;
mod set_up;
mod translate;
