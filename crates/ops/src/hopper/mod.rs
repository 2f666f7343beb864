//! What the kernels for NVIDIA's Hopper GPUs share.
//!
//! A block stays on its multiprocessor, and takes one tile of the output after another. One thread, the
//! *producer*, has the copy engine fill [rings](Ring) of shared memory. The other warpgroups, the *consumers*,
//! multiply what is there while the next loads are under way, and hand their sums back to the copy engine.

mod map;
mod outlet;
mod panel;
mod peak;
mod ring;
mod roles;
#[cfg(test)]
pub mod testing;

use std::sync::LazyLock;

use anywarp_core::{Error, Result, Stream, raw};
use anywarp_ir::hopper::{HopperOp, Plain};
use anywarp_ir::{Expr, Op, Type};

pub use self::map::{Map, Mapped};
pub use self::outlet::Outlet;
pub use self::panel::{Operand, Panel, ROW_BYTES, Sums};
pub use self::peak::Peak;
pub use self::ring::{Ring, Slot};
pub use self::roles::{Consumer, Roles, Turns};
use crate::gpu::{self, Argument, Kernel, KernelBuilder};

const VARIABLE: &str = "ANYWARP_HOPPER";
/// That a block can have, less what its barriers take.
pub const SHARED_BYTES: usize = 224 << 10;

/// Whether these kernels may serve.
pub fn serves(stream: &Stream) -> Result<bool> {
    #[cfg(test)]
    if testing::is_simulated(stream) {
        return Ok(true);
    }
    static SETTING: LazyLock<Option<String>> = LazyLock::new(|| raw::text_setting(VARIABLE));
    Ok(is_on(SETTING.as_deref())? && raw::open(stream.device())?.has_hopper_instructions())
}

fn is_on(setting: Option<&str>) -> Result<bool> {
    match setting {
        Some("0") => Ok(false),
        None | Some("1") => Ok(true),
        Some(other) => Err(Error::InvalidArgument(format!("{VARIABLE} is `{other}`, but must be 0 or 1"))),
    }
}

/// The blocks that run at once.
pub fn processors(stream: &Stream) -> Result<usize> {
    #[cfg(test)]
    if let Some(few) = testing::processors() {
        return Ok(few);
    }
    gpu::multiprocessors(stream)
}

pub fn launch<K: Kernel>(
    stream: &Stream,
    kernel: &K,
    blocks: usize,
    arguments: &[Argument<'_>],
) -> Result<()> {
    #[cfg(test)]
    if testing::is_simulated(stream) {
        return testing::simulate(kernel, blocks, arguments);
    }
    gpu::launch(stream, kernel, [blocks, 1, 1], arguments).map_err(|error| match error {
        Error::Compile(reason) => {
            Error::Compile(format!("{reason}. {VARIABLE}=0 chooses the portable kernels"))
        }
        error => error,
    })
}

impl KernelBuilder {
    pub fn hopper(&self, op: Plain, args: &[Expr<'_>]) {
        self.effect(Op::Hopper(HopperOp::Plain(op)), args);
    }

    /// In one lane of a whole warp, always the same.
    fn in_one_lane(&self, work: impl FnOnce()) {
        self.if_(self.op(Op::Hopper(HopperOp::Plain(Plain::Elect)), &[], Type::Bool), work);
    }

    fn sync_warp(&self) {
        self.effect(Op::WarpSync, &[self.int(Type::I32, -1)]);
    }

    /// Starts a group of products, whose operands in registers are ready.
    pub fn start_products(&self, products: impl FnOnce()) {
        self.hopper(Plain::FenceProducts, &[]);
        products();
        self.hopper(Plain::CommitProducts, &[]);
    }

    /// Waits for all but the latest groups.
    pub fn await_products(&self, left: usize) {
        self.hopper(Plain::AwaitProducts, &[self.i32(left)]);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_setting_is_0_or_1() {
        assert_eq!([None, Some("0"), Some("1")].map(|it| super::is_on(it).unwrap()), [true, false, true]);
        assert!(super::is_on(Some("yes")).unwrap_err().to_string().contains("ANYWARP_HOPPER is `yes`"));
    }
}
