//! Warp operations for kernels whose threads run one at a time.

use anywarp_compiler::back::cpu::abi::Mailbox;
use anywarp_ir::{BinaryOp, Op, Type, eval};
use smallvec::SmallVec;

/// Serves `Request::Meet` for thread number `thread` of `threads`.
///
/// # Safety
/// `own` is that thread's mailbox, in an array with one for each thread, `stride` bytes apart.
pub unsafe fn meet(own: u64, stride: u64, thread: u64, threads: u64) -> bool {
    let first = thread & !31;
    let address = |index: u64| (own + index * stride - thread * stride) as *mut Mailbox;
    // SAFETY: the mailboxes are distinct, and their threads are suspended.
    let mut warp: SmallVec<[&mut Mailbox; 32]> =
        (first..threads.min(first + 32)).map(|index| unsafe { &mut *address(index) }).collect();
    try_to_complete(&mut warp, (thread - first) as usize)
}

/// Answers all members of `lane`'s operation if all have come. Members that have ended or wait at a
/// barrier never will, and count as absent.
fn try_to_complete(warp: &mut [&mut Mailbox], lane: usize) -> bool {
    let Mailbox { op, members, state, .. } = *warp[lane];
    if op == 0 {
        return true;
    }
    let mut present: SmallVec<[usize; 32]> = SmallVec::new();
    for (index, other) in warp.iter().enumerate() {
        let is_member = members >> index & 1 != 0;
        let has_come = other.op == op && other.members == members;
        if index == lane || has_come && (is_member || op == Mailbox::ACTIVE_MASK && other.state == state) {
            present.push(index);
        } else if is_member && other.state & Mailbox::RUNNING != 0 {
            return false;
        }
    }
    for &index in &present {
        let Mailbox { source, value, .. } = *warp[index];
        let values = || present.iter().map(|&other| (other, warp[other].value));
        let lanes_with =
            |test: &dyn Fn(u64) -> bool| values().map(|(other, value)| u64::from(test(value)) << other).sum();
        warp[index].answer = match op {
            Mailbox::BALLOT => lanes_with(&|vote| vote != 0),
            Mailbox::MATCH => lanes_with(&|other| other == value),
            Mailbox::SHUFFLE => {
                values().find(|&(other, _)| other == source as usize % 32).map_or(0, |(_, value)| value)
            }
            Mailbox::REDUCE => {
                let op = Op::Binary(BinaryOp::ALL[source as usize % BinaryOp::ALL.len()]);
                let combine = |a, b| eval::evaluate(op, Type::I32, Type::I32, &[a, b]).unwrap_or_default();
                values().map(|(_, value)| value).reduce(combine).unwrap_or_default()
            }
            _ => lanes_with(&|_| true),
        } as u32;
    }
    present.into_iter().for_each(|index| warp[index].op = 0);
    true
}
