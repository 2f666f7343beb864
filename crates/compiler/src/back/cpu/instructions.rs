//! LLVM's instructions, and small idioms made of them.

use anywarp_ir::Type;

use super::llvm::{BOOL, I32, I64, Slot, Ty, Val, Writer, join};

impl Writer<'_> {
    pub fn binary(&self, op: &str, a: Val, b: Val) -> Val {
        self.def(a.ty, format_args!("{op} {a}, {}", b.name))
    }

    pub fn with_int(&self, op: &str, a: Val, b: i64) -> Val {
        match (op, b) {
            ("add", 0) | ("mul", 1) => a,
            _ => self.binary(op, a, a.ty.int(b)),
        }
    }

    pub fn add(&self, a: Val, b: Val) -> Val {
        match (a.bits(), b.bits()) {
            (Some(0), _) => b,
            (_, Some(0)) => a,
            _ => self.binary("add", a, b),
        }
    }

    pub fn not(&self, a: Val) -> Val {
        self.with_int("xor", a, -1)
    }

    pub fn compare(&self, predicate: &str, a: Val, b: Val) -> Val {
        let op = if a.ty.element.is_float() { "fcmp" } else { "icmp" };
        self.def(a.ty.of(Type::Bool), format_args!("{op} {predicate} {a}, {}", b.name))
    }

    pub fn select(&self, condition: Val, a: Val, b: Val) -> Val {
        self.def(a.ty, format_args!("select {condition}, {a}, {b}"))
    }

    pub fn cast(&self, op: &str, a: Val, element: Type) -> Val {
        let ty = a.ty.of(element);
        if ty == a.ty { a } else { self.def(ty, format_args!("{op} {a} to {ty}")) }
    }

    /// Truncates or extends an integer.
    pub fn resize(&self, a: Val, element: Type, signed: bool) -> Val {
        let extend = if signed { "sext" } else { "zext" };
        self.cast(if element.bits() < a.ty.element.bits() { "trunc" } else { extend }, a, element)
    }

    pub fn zeroed(&self, ty: Ty) -> Slot {
        let slot = self.slot(ty);
        self.set(slot, ty.int(0));
        slot
    }

    pub fn copy(&self, a: Val) -> Val {
        self.def(a.ty, format_args!("bitcast {a} to {}", a.ty))
    }

    pub fn freeze(&self, a: Val) -> Val {
        self.def(a.ty, format_args!("freeze {a}"))
    }

    /// Calls `llvm.<name>`, spelt in full.
    pub fn intrinsic(&self, name: &str, ty: Ty, args: &[Val]) -> Val {
        self.unit.declare(format!("{ty} @llvm.{name}({})", join(args.iter().map(|arg| arg.ty))));
        self.def(ty, format_args!("call {ty} @llvm.{name}({})", join(args)))
    }

    /// Calls an intrinsic that is overloaded on its first argument's type, and returns that type.
    pub fn elementwise(&self, name: &str, args: &[Val]) -> Val {
        self.intrinsic(&format!("{name}.{}", args[0].ty.suffix()), args[0].ty, args)
    }

    pub fn reduce(&self, op: &str, a: Val) -> Val {
        self.intrinsic(&format!("vector.reduce.{op}.{}", a.ty.suffix()), Ty::scalar(a.ty.element), &[a])
    }

    /// Repeats a scalar; leaves a vector as it is.
    pub fn splat(&self, a: Val, lanes: u32) -> Val {
        let ty = Ty::new(a.ty.element, lanes);
        match a.bits() {
            _ if a.is_vector() || lanes == 0 => a,
            Some(bits) => ty.constant(bits),
            None => {
                let first = self.def(ty, format_args!("insertelement {ty} poison, {a}, i32 0"));
                self.def(
                    ty,
                    format_args!("shufflevector {first}, {ty} poison, <{lanes} x i32> zeroinitializer"),
                )
            }
        }
    }

    pub fn vector(&self, element: Type, bits: impl IntoIterator<Item = u64>) -> Val {
        let elements: Vec<Val> = bits.into_iter().map(|bits| Ty::scalar(element).constant(bits)).collect();
        let ty = Ty::new(element, elements.len() as u32);
        self.def(ty, format_args!("bitcast {ty} <{}> to {ty}", join(elements)))
    }

    /// 0, `step`, 2 × `step`, ...
    pub fn ramp(&self, ty: Ty, step: u64) -> Val {
        self.vector(ty.element, (0..u64::from(ty.lanes)).map(|lane| lane * step))
    }

    pub fn extract(&self, a: Val, lane: Val) -> Val {
        self.def(Ty::scalar(a.ty.element), format_args!("extractelement {a}, {lane}"))
    }

    /// Picks lanes of `a` followed by `b`.
    pub fn shuffle(&self, a: Val, b: Val, lanes: impl IntoIterator<Item = usize>) -> Val {
        let lanes: Vec<Val> = lanes.into_iter().map(|lane| I32.int(lane as i64)).collect();
        let count = lanes.len() as u32;
        self.def(
            Ty::new(a.ty.element, count),
            format_args!("shufflevector {a}, {b}, <{count} x i32> <{}>", join(lanes)),
        )
    }

    /// Joins vectors of one type. Zeros fill the result up to a power of two of them.
    pub fn concat(&self, parts: &[Val]) -> Val {
        if let [only] = parts {
            return *only;
        }
        let pair = |pair: &[Val]| {
            let second = pair.get(1).copied().unwrap_or(pair[0].ty.int(0));
            self.shuffle(pair[0], second, 0..2 * pair[0].ty.lanes as usize)
        };
        self.concat(&parts.chunks(2).map(pair).collect::<Vec<_>>())
    }

    pub fn split(&self, a: Val, lanes: usize) -> Vec<Val> {
        (0..a.ty.lanes as usize)
            .step_by(lanes)
            .map(|first| self.shuffle(a, a, first..first + lanes))
            .collect()
    }

    /// A mask as an i32 with one bit for each lane.
    pub fn mask_bits(&self, mask: Val) -> Val {
        let lanes = mask.ty.lanes;
        if lanes == 32 {
            return self.def(I32, format_args!("bitcast {mask} to i32"));
        }
        let narrow = self.temporary(format_args!("bitcast {mask} to i{lanes}"));
        self.def(I32, format_args!("zext i{lanes} {narrow} to i32"))
    }

    pub fn any(&self, mask: Val) -> Val {
        self.reduce("or", mask)
    }

    pub fn all(&self, mask: Val) -> Val {
        self.reduce("and", mask)
    }

    pub fn lowest_bit(&self, bits: Val) -> Val {
        self.elementwise("cttz", &[bits, BOOL.int(1)])
    }

    pub fn pointer(&self, address: Val) -> String {
        format!("ptr {}", self.temporary(format_args!("inttoptr {address} to ptr")))
    }

    pub fn address_of(&self, pointer: impl std::fmt::Display) -> Val {
        self.def(I64, format_args!("ptrtoint {pointer} to i64"))
    }

    pub fn load(&self, ty: Ty, address: Val) -> Val {
        self.def(ty, format_args!("load {ty}, {}, align 1", self.pointer(address)))
    }

    pub fn store(&self, value: Val, address: Val) {
        self.line(format_args!("store {value}, {}, align 1", self.pointer(address)));
    }

    /// Like [`Self::choose`], where `condition` nearly always holds.
    pub fn either(
        &self,
        condition: Val,
        usual: impl FnOnce() -> Vec<Val>,
        rare: impl FnOnce() -> Vec<Val>,
    ) -> Vec<Val> {
        self.diamond(condition, ", !prof !1", usual, rare)
    }

    /// Runs one of two pieces of code, and merges their results.
    pub fn choose(
        &self,
        condition: Val,
        then: impl FnOnce() -> Vec<Val>,
        otherwise: impl FnOnce() -> Vec<Val>,
    ) -> Vec<Val> {
        self.diamond(condition, "", then, otherwise)
    }

    fn diamond(
        &self,
        condition: Val,
        weights: &str,
        then: impl FnOnce() -> Vec<Val>,
        otherwise: impl FnOnce() -> Vec<Val>,
    ) -> Vec<Val> {
        let (first, second, end) = (self.mark(), self.mark(), self.mark());
        self.line(format_args!("br {condition}, {first}, {second}{weights}"));
        self.enter(first);
        let values = then();
        let slots: Vec<Slot> = values.iter().map(|value| self.slot(value.ty)).collect();
        let leave = |values: Vec<Val>| {
            slots.iter().zip(values).for_each(|(&slot, value)| self.set(slot, value));
            self.jump(end);
        };
        leave(values);
        self.enter(second);
        leave(otherwise());
        self.enter(end);
        slots.iter().map(|&slot| self.get(slot)).collect()
    }

    /// Runs `body` for each lane of a non-empty mask in turn, with that lane's number and inputs,
    /// and gathers its results.
    pub fn each_lane(
        &self,
        mask: Val,
        inputs: &[Val],
        body: impl FnOnce(Val, &[Val]) -> Option<Val>,
    ) -> Option<Val> {
        let spill = |&input: &Val| {
            let slot = self.slot(input.ty);
            self.set(slot, input);
            slot
        };
        let spilled: Vec<Slot> = inputs.iter().map(spill).collect();
        let remaining = spill(&self.mask_bits(mask));
        let head = self.mark();
        self.jump(head);
        self.enter(head);

        let bits = self.get(remaining);
        let lane = self.lowest_bit(bits);
        let element = |slot: Slot| {
            self.temporary(format_args!("getelementptr {}, {slot}, {lane}", Ty::scalar(slot.ty.element)))
        };
        let read = |&slot: &Slot| {
            let ty = Ty::scalar(slot.ty.element);
            if slot.ty == ty {
                self.get(slot)
            } else {
                self.def(ty, format_args!("load {ty}, ptr {}", element(slot)))
            }
        };
        let results = body(lane, &spilled.iter().map(read).collect::<Vec<_>>()).map(|result| {
            let slot = self.slot(Ty::new(result.ty.element, mask.ty.lanes));
            self.line(format_args!("store {result}, ptr {}", element(slot)));
            slot
        });

        let rest = self.binary("and", bits, self.with_int("add", bits, -1));
        self.set(remaining, rest);
        self.proceed_if(self.compare("eq", rest, I32.int(0)), head);
        results.map(|slot| self.freeze(self.get(slot)))
    }

    /// Calls a function that `body` defines on first use. `name` and the arguments' types must
    /// determine what it does.
    pub fn helper(
        &self,
        name: &str,
        attributes: &str,
        args: &[Val],
        results: &[Ty],
        body: impl FnOnce(&Writer, &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let types = args.iter().map(|arg| arg.ty).chain(results.iter().copied());
        let name = types
            .fold(format!("{name}.{}", attributes.replace(' ', ".")), |name, ty| name + "." + &ty.suffix());
        if self.unit.claim(&name) {
            let inner = Writer::new(self.unit);
            let params: Vec<Val> = args.iter().map(|arg| inner.param(arg.ty)).collect();
            let values = body(&inner, &params);
            inner.finish_returning(&values, &name, "", attributes);
        }
        self.call(&name, "", args, results)
    }

    pub fn finish_returning(self, values: &[Val], name: &str, leading: &str, attributes: &str) {
        let tuple = tuple_type(values.iter().map(|value| value.ty));
        let packed =
            values.iter().enumerate().fold("zeroinitializer".to_owned(), |packed, (index, value)| {
                self.temporary(format_args!("insertvalue {tuple} {packed}, {value}, {index}"))
            });
        self.line(format_args!("ret {tuple} {packed}"));
        self.finish(&tuple, name, leading, attributes);
    }

    pub fn call(&self, name: &str, leading: &str, args: &[Val], results: &[Ty]) -> Vec<Val> {
        let tuple = tuple_type(results.iter().copied());
        let packed = self.temporary(format_args!("call {tuple} @{name}({leading}{})", join(args)));
        let unpack = |(index, &ty)| self.def(ty, format_args!("extractvalue {tuple} {packed}, {index}"));
        results.iter().enumerate().map(unpack).collect()
    }
}

fn tuple_type(types: impl Iterator<Item = Ty>) -> String {
    format!("{{{}}}", join(types))
}
