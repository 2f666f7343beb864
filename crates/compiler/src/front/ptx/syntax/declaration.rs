//! Variables, their initial values, and parameter lists.

use anywarp_ir::{Space, Type};

use super::constant::WARP_SIZE_NAME;
use super::lexer::Token;
use super::parser::Parser;
use super::{InitialAddress, Initializer, Literal, Signature, Storage, Variable};
use crate::Result;
use crate::front::ptx::limits::{
    MAX_ALIGN, MAX_INITIALIZER_BYTES, MAX_NESTING, MAX_PARAM_BYTES, MAX_VARIABLE_BYTES, MAX_WINDOW_BYTES,
};
use crate::front::ptx::types::PtxType;

pub fn storage_named(name: &str) -> Option<Storage> {
    match name {
        "reg" => Some(Storage::Register),
        _ => Space::from_name(name).filter(|&space| space != Space::Generic).map(Storage::Memory),
    }
}

impl<'s> Parser<'s> {
    /// `.space .type a, b[4] = {...};`
    pub fn variables(&mut self, is_extern: bool) -> Result<Vec<Variable<'s>>> {
        let element = Variable { is_extern, ..self.element()? };
        self.list(";", |parser| parser.declarator(element.clone()))
    }

    /// `(results) name (params)`, where both lists are optional.
    pub fn signature(&mut self) -> Result<(&'s str, Signature<'s>)> {
        let results = self.parameters()?;
        let name = self.word()?;
        Ok((name, Signature { results, params: self.parameters()? }))
    }

    /// The rest of `.attribute(...)`. Gives whether it says `.managed`.
    pub fn attribute(&mut self) -> Result<bool> {
        self.expect("(")?;
        let attributes = self.list(")", |parser| match parser.advance() {
            Token::Dotted("managed") => Ok(()),
            other => Err(parser.unsupported(format_args!("the attribute {other}"))),
        })?;
        Ok(!attributes.is_empty())
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'s>>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        let mut end = 0u64;
        self.list(")", |parser| {
            let element = parser.element()?;
            let param = parser.declarator(element)?;
            let is_passable = matches!(param.storage, Storage::Register | Storage::Memory(Space::Param));
            if !is_passable || param.count.is_some() {
                return Err(parser.malformed(format!("`{}` cannot be a parameter", param.name)));
            }
            if param.size == 0 {
                return Err(parser.unsupported(format_args!("the unsized parameter `{}`", param.name)));
            }
            end = end.next_multiple_of(param.align.into()) + param.size;
            if end > MAX_PARAM_BYTES {
                return Err(
                    parser.too_large(format!("parameters exceed the limit of {MAX_PARAM_BYTES} bytes"))
                );
            }
            Ok(param)
        })
    }

    /// The directives before a name, as a nameless variable of one element.
    fn element(&mut self) -> Result<Variable<'s>> {
        let line = self.line();
        let (mut storage, mut ty, mut lanes, mut align) = (None, None, 1, None);
        let (mut is_managed, mut describes_pointee) = (false, false);
        while let Some(directive) = self.eat_dotted() {
            match (directive, storage_named(directive), PtxType::from_name(directive)) {
                ("ptr", ..) => describes_pointee = true,
                ("align", ..) if describes_pointee => _ = self.count()?,
                (_, Some(_), _) if describes_pointee => {}
                ("align", ..) => align = Some(self.alignment()?),
                ("attribute", ..) => is_managed |= self.attribute()?,
                ("v2", ..) => lanes = 2,
                ("v4", ..) => lanes = 4,
                ("v8", ..) => lanes = 8,
                (_, found @ Some(_), _) if storage.is_none() => storage = found,
                (_, _, found @ Some(_)) if ty.is_none() => ty = found,
                _ => return Err(self.unsupported(format_args!("`.{directive}` in a declaration"))),
            }
        }
        let (Some(storage), Some(ty)) = (storage, ty) else {
            return Err(self.expected("a state space and a type"));
        };
        if ty == PtxType::Pred && storage != Storage::Register {
            return Err(self.malformed("a predicate must be a register"));
        }
        let size = ty.bytes() * lanes;
        Ok(Variable {
            name: "",
            storage,
            ty,
            components: size / ty.ir().bytes(),
            size: size.into(),
            align: align.unwrap_or(size).max(ty.bytes()),
            count: None,
            is_extern: false,
            is_managed,
            initializer: Initializer::default(),
            line,
        })
    }

    fn alignment(&mut self) -> Result<u32> {
        match self.count()? {
            align if !align.is_power_of_two() => Err(self.malformed("an alignment must be a power of two")),
            align if u64::from(align) > MAX_ALIGN => {
                Err(self.too_large(format!("the alignment exceeds the limit of {MAX_ALIGN}")))
            }
            align => Ok(align),
        }
    }

    fn declarator(&mut self, mut variable: Variable<'s>) -> Result<Variable<'s>> {
        self.count_node()?;
        variable.name = self.word()?;
        let is_register = variable.storage == Storage::Register;
        if self.eat("<") {
            variable.count = Some(self.count()?);
            self.expect(">")?;
            if !is_register {
                return Err(self.unsupported("a numbered name outside `.reg`"));
            }
        }
        let mut extents = if is_register { Vec::new() } else { self.extents()? };
        let element_size = variable.size;
        variable.size = self.checked_size(&variable, element_size, &extents)?;
        if !self.eat("=") {
            return Ok(variable);
        }
        if !matches!(variable.storage, Storage::Memory(Space::Global | Space::Const)) {
            return Err(self.malformed("only `.global` and `.const` variables can have initial values"));
        }
        let is_open = extents.first() == Some(&0);
        if is_open {
            let row = self.checked_size(&variable, element_size, &extents[1..])?;
            extents[0] = MAX_VARIABLE_BYTES / row.max(1);
        }
        if variable.components > 1 {
            extents.push(variable.components.into());
        }
        let end = self.initial_values(&mut variable.initializer, variable.ty.ir(), &extents, 0)?;
        if is_open {
            variable.size = end;
        }
        if variable.initializer.addresses.iter().any(|address| address.length != 8) {
            return Err(self.unsupported("an initial value that holds part of an address"));
        }
        Ok(variable)
    }

    /// The array dimensions. Only the first can be left open, which gives zero.
    fn extents(&mut self) -> Result<Vec<u64>> {
        let mut extents = Vec::new();
        while self.eat("[") {
            if extents.len() == MAX_NESTING {
                return Err(self.too_large(format!("an array has more than {MAX_NESTING} dimensions")));
            }
            let extent = if self.at("]") { 0 } else { self.integer()? as u64 };
            if extent == 0 && !extents.is_empty() {
                return Err(self.malformed("only an array's first dimension can be empty"));
            }
            extents.push(extent);
            self.expect("]")?;
        }
        Ok(extents)
    }

    fn checked_size(&self, variable: &Variable, element_size: u64, extents: &[u64]) -> Result<u64> {
        let limit = match variable.storage {
            Storage::Memory(Space::Global | Space::Const) => MAX_VARIABLE_BYTES,
            Storage::Memory(Space::Param) => MAX_PARAM_BYTES,
            _ => MAX_WINDOW_BYTES,
        };
        let size = extents.iter().fold(element_size, |size, &extent| size.saturating_mul(extent));
        if size > limit {
            return Err(self.too_large(format!("`{}` exceeds the limit of {limit} bytes", variable.name)));
        }
        Ok(size)
    }

    /// Reads the array or scalar that starts at `offset`, and gives the end of its last item.
    fn initial_values(
        &mut self,
        into: &mut Initializer<'s>,
        ty: Type,
        extents: &[u64],
        offset: u64,
    ) -> Result<u64> {
        let Some((&extent, inner)) = extents.split_first() else {
            return self.initial_value(into, ty, offset).map(|()| offset + u64::from(ty.bytes()));
        };
        let stride = inner.iter().product::<u64>() * u64::from(ty.bytes());
        let mut index = 0;
        self.expect("{")?;
        self.list("}", |parser| {
            if index == extent {
                return Err(parser.malformed("there are more initial values than elements"));
            }
            index += 1;
            parser
                .nested(|parser| parser.initial_values(into, ty, inner, offset + (index - 1) * stride))
                .map(drop)
        })?;
        Ok(offset + index * stride)
    }

    fn initial_value(&mut self, into: &mut Initializer<'s>, ty: Type, offset: u64) -> Result<()> {
        let length = u64::from(ty.bytes());
        let value = if self.at_symbol() {
            let (symbol, addend) = self.symbol_address()?;
            into.addresses.push(InitialAddress { offset, symbol, addend, length });
            Literal::Signed(0)
        } else {
            let value = self.constant()?;
            if self.eat("(") { self.masked_byte(into, value, offset)? } else { value }
        };
        let bits = value.bits(ty).ok_or_else(|| self.malformed("a float cannot initialize this type"))?;
        self.initializer_bytes += offset + length - into.bytes.len() as u64;
        if self.initializer_bytes > MAX_INITIALIZER_BYTES {
            return Err(
                self.too_large(format!("initial values exceed the limit of {MAX_INITIALIZER_BYTES} bytes"))
            );
        }
        into.bytes.resize(offset as usize, 0);
        into.bytes.extend(&bits.to_le_bytes()[..length as usize]);
        Ok(())
    }

    /// The rest of `0xFF00(value)`, which picks one byte. Packed structs spell addresses this way.
    fn masked_byte(&mut self, into: &mut Initializer<'s>, mask: Literal, offset: u64) -> Result<Literal> {
        let byte = (0..8u64).find(|byte| mask.integer() == Some(0xff << (8 * byte)));
        let byte = byte.ok_or_else(|| self.malformed("a mask must select one byte"))?;
        if !self.at_symbol() {
            let value = (self.integer()? >> (8 * byte)) & 0xff;
            return self.expect(")").map(|()| Literal::Signed(value));
        }
        let (symbol, addend) = self.symbol_address()?;
        match into.addresses.last_mut() {
            _ if byte == 0 => into.addresses.push(InitialAddress { offset, symbol, addend, length: 1 }),
            Some(last)
                if (last.symbol, last.addend, last.length, last.offset + byte)
                    == (symbol, addend, byte, offset) =>
            {
                last.length += 1;
            }
            _ => return Err(self.unsupported("an initial value that holds part of an address")),
        }
        self.expect(")").map(|()| Literal::Signed(0))
    }

    fn at_symbol(&self) -> bool {
        matches!(self.token, Token::Word(word) if word != WARP_SIZE_NAME)
    }

    /// `name+4` or `generic(name)+4`, which are the same number for the variables that may appear.
    fn symbol_address(&mut self) -> Result<(&'s str, i64)> {
        let mut symbol = self.word()?;
        if symbol == "generic" && self.eat("(") {
            symbol = self.word()?;
            self.expect(")")?;
        }
        Ok((symbol, self.offset()?))
    }
}
