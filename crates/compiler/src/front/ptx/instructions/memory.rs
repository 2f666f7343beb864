//! Loads, stores, copies and fences.

use anywarp_ir::{Access, Expr, FenceScope, Op, Space, Type};

use super::mbarrier;
use super::moves::take_length;
use crate::Result;
use crate::front::ptx::context::Context;
use crate::front::ptx::operands::immediate;
use crate::front::ptx::types::PtxType::{self, *};

/// The widest access, in bytes.
const MAX_ACCESS: usize = 32;

fn take_scope(cx: &Context) -> Option<FenceScope> {
    cx.take_map(|modifier| match modifier {
        // A cluster is one block.
        "cta" | "cluster" => Some(FenceScope::Block),
        "gpu" | "gl" => Some(FenceScope::Device),
        "sys" => Some(FenceScope::System),
        _ => None,
    })
}

/// How an access is ordered with the thread's others.
pub struct Order {
    /// Whether other threads may touch the location meanwhile.
    is_strong: bool,
    acquires: bool,
    releases: bool,
    scope: FenceScope,
}

impl Order {
    /// `default` applies where the instruction names no semantics.
    pub fn take(cx: &Context, default: &str, default_scope: FenceScope) -> Self {
        let semantics =
            cx.take_any(&["weak", "volatile", "relaxed", "acquire", "release", "acq_rel"]).unwrap_or(default);
        Order {
            is_strong: cx.take("mmio") || semantics != "weak",
            acquires: matches!(semantics, "acquire" | "acq_rel"),
            releases: matches!(semantics, "release" | "acq_rel"),
            scope: take_scope(cx).unwrap_or(default_scope),
        }
    }

    /// Puts the fences around what `access` emits.
    pub fn around<T>(&self, cx: &Context, access: impl FnOnce() -> T) -> T {
        if self.releases {
            cx.b.effect(Op::Fence(self.scope), &[]);
        }
        let result = access();
        if self.acquires {
            cx.b.effect(Op::Fence(self.scope), &[]);
        }
        result
    }
}

/// Drops cache hints, and gives how many operands they add: a policy, or none.
pub fn ignore_cache_hints(cx: &Context) -> usize {
    let has_policy = cx.take("L2::cache_hint");
    cx.ignore(|it| {
        it.starts_with("L1::") || it.starts_with("L2::") || matches!(it, "nc" | "ca" | "cs" | "lu" | "wb")
    });
    has_policy.into()
}

/// The modifiers that `ld` and `st` share.
struct Transfer {
    ty: PtxType,
    length: usize,
    space: Space,
    order: Order,
    policies: usize,
}

impl Transfer {
    fn take(cx: &Context) -> Result<Self> {
        let ty = cx.take_type_if(|ty| ty != Pred)?;
        let length = take_length(cx, ty);
        if length * ty.ir().bytes() as usize > MAX_ACCESS {
            return Err(cx.unsupported_form());
        }
        // Programs poll and publish through the operators that bypass the multiprocessor's cache.
        let bypasses_cache = cx.take_any(&["cg", "cv", "wt"]).is_some();
        let order = Order::take(cx, if bypasses_cache { "volatile" } else { "weak" }, FenceScope::System);
        Ok(Transfer { ty, length, space: cx.take_space(), order, policies: ignore_cache_hints(cx) })
    }

    fn bytes(&self) -> u32 {
        self.ty.ir().bytes() * self.length as u32
    }

    fn access(&self, space: Space) -> Access {
        let is_visible_to_others = matches!(space, Space::Generic | Space::Global | Space::Shared);
        Access { space, volatile: self.order.is_strong && is_visible_to_others }
    }
}

pub fn load(cx: &Context) -> Result<()> {
    let transfer = Transfer::take(cx)?;
    let ([result, address], _) = cx.operands_and_rest(transfer.policies)?;
    let (ty, results) = (transfer.ty, cx.vector(result, transfer.length)?);
    let values = if let Some((local, start)) = cx.in_words(address, transfer.bytes())? {
        let offsets = (start..).step_by(ty.ir().bytes() as usize).take(transfer.length);
        offsets.map(|offset| cx.locals.read_bytes(local, offset, ty.ir().as_int())).collect()
    } else {
        let (space, address) = cx.address(address, transfer.space)?;
        let types = vec![cx.carrier(&results[0], ty); transfer.length];
        transfer.order.around(cx, || cx.b.inst(Op::Load(transfer.access(space)), &[address], &types))
    };
    results
        .iter()
        .zip(values)
        .try_for_each(|(result, value)| cx.write_extended(result, value, ty.is_signed()))
}

pub fn store(cx: &Context) -> Result<()> {
    let transfer = Transfer::take(cx)?;
    let ([address, source], _) = cx.operands_and_rest(transfer.policies)?;
    let values = cx.read_vector(source, transfer.ty.ir(), transfer.length)?;
    if let Some((local, start)) = cx.in_words(address, transfer.bytes())? {
        let offsets = (start..).step_by(transfer.ty.ir().bytes() as usize);
        offsets.zip(values).for_each(|(offset, value)| cx.locals.write_bytes(local, offset, value.to_bits()));
        return Ok(());
    }
    let (space, address) = cx.address(address, transfer.space)?;
    if matches!(space, Space::Const | Space::Param) {
        return Err(cx.malformed("constants and a kernel's parameters are read-only"));
    }
    let carrier = cx.carrier(&cx.elements(source)[0], transfer.ty);
    let args: Vec<_> =
        [address].into_iter().chain(values.iter().map(|value| value.bitcast(carrier))).collect();
    transfer.order.around(cx, || cx.b.effect(Op::Store(transfer.access(space)), &args));
    Ok(())
}

/// Copies at once, so there is never anything to wait for.
pub fn copy_async(cx: &Context) -> Result<()> {
    cx.require(&["async"])?;
    if cx.take("mbarrier") {
        return mbarrier::arrive_after_copies(cx);
    }
    if cx.take_any(&["commit_group", "wait_group", "wait_all"]).is_some() {
        return Ok(());
    }
    if cx.require(&["ca", "cg"]).and(Ok((cx.take_space(), cx.take_space())))?
        != (Space::Shared, Space::Global)
    {
        return Err(cx.unsupported_form());
    }
    let policies = ignore_cache_hints(cx);
    let ([to, from, size], rest) = cx.operands_and_rest(1 + policies)?;
    let Some(size @ (4 | 8 | 16)) = immediate(size) else {
        return Err(cx.malformed("the size must be 4, 8 or 16"));
    };
    let (to, from) = (cx.address(to, Space::Shared)?.1, cx.address(from, Space::Global)?.1);
    let words = size as usize / 4;
    let store = |values: &[Expr]| cx.b.effect(Op::Store(Space::Shared.into()), &[&[to], values].concat());
    let copy_whole = || store(&cx.b.inst(Op::Load(Space::Global.into()), &[from], &vec![Type::I32; words]));
    let Some(limit) = rest[..rest.len().saturating_sub(policies)].first() else {
        copy_whole();
        return Ok(());
    };
    let length = match cx.is_predicate(limit) {
        true => cx.read(limit, Type::Bool)?.select(cx.b.int(Type::I64, 0), size),
        false => cx.read(limit, Type::I32)?.cast_u(Type::I64),
    };
    cx.b.if_else(length.ge_u(size), copy_whole, || {
        store(&vec![cx.b.int(Type::I32, 0); words]);
        let done = cx.b.var(length.constant(0));
        cx.b.while_(
            || cx.b.get(done).lt_u(length),
            || {
                let offset = cx.b.get(done);
                cx.b.store(Space::Shared, to + offset, cx.b.load(Space::Global, from + offset, Type::I8));
                cx.b.set(done, offset + 1);
            },
        );
    });
    Ok(())
}

pub fn fence(cx: &Context) -> Result<()> {
    if cx.take("proxy") {
        // There is one way to reach memory, so there are no proxies to order.
        cx.ignore(|_| true);
        return Ok(());
    }
    cx.ignore(|it| {
        matches!(it, "sc" | "acq_rel" | "acquire" | "release" | "mbarrier_init")
            || it.starts_with("sync_restrict")
    });
    cx.operands::<0>()?;
    cx.b.effect(Op::Fence(take_scope(cx).ok_or_else(|| cx.unsupported_form())?), &[]);
    Ok(())
}

/// A policy is opaque, and only cache hints read it.
pub fn create_policy(cx: &Context) -> Result<()> {
    cx.ignore(|_| true);
    let ([result], _) = cx.operands_and_rest(3)?;
    cx.write(result, cx.b.int(Type::I64, 0))
}
