//! Constant expressions, with C's operators on 64-bit integers and doubles.

use std::cmp::Ordering;

use anywarp_ir::{Type, eval};

use super::Literal;
use super::lexer::Token;
use super::parser::Parser;
use crate::Result;

/// The one name that is a constant.
pub const WARP_SIZE_NAME: &str = "WARP_SZ";

impl Literal {
    pub fn integer(self) -> Option<i64> {
        match self {
            Literal::Signed(value) => Some(value),
            Literal::Unsigned(value) => Some(value as i64),
            Literal::Single(_) | Literal::Double(_) => None,
        }
    }

    fn to_f64(self) -> f64 {
        match self {
            Literal::Signed(value) => value as f64,
            Literal::Unsigned(value) => value as f64,
            Literal::Single(bits) => f32::from_bits(bits).into(),
            Literal::Double(value) => value,
        }
    }

    /// The bits that stand for the literal in `ty`. A float in an integer type keeps its float form.
    pub fn bits(self, ty: Type) -> Option<u64> {
        Some(match (self, self.integer(), ty) {
            (_, Some(value), Type::Bool) => (value != 0).into(),
            (_, Some(value), _) if ty.is_int() => ty.truncate(value as u64),
            (Literal::Single(bits), _, Type::F32 | Type::I32) => bits.into(),
            (_, _, Type::I32) => eval::from_f64(Type::F32, self.to_f64()),
            (_, _, Type::I64) => self.to_f64().to_bits(),
            _ if ty.is_float() => eval::from_f64(ty, self.to_f64()),
            _ => return None,
        })
    }
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

fn truth(value: bool) -> Literal {
    Literal::Signed(value.into())
}

fn compare(operator: &str, order: Option<Ordering>) -> Option<Literal> {
    Some(truth(match operator {
        "==" => order == Some(Ordering::Equal),
        "!=" => order != Some(Ordering::Equal),
        "<" => order.is_some_and(Ordering::is_lt),
        ">" => order.is_some_and(Ordering::is_gt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">=" => order.is_some_and(Ordering::is_ge),
        _ => return None,
    }))
}

fn apply_to_floats(operator: &str, a: f64, b: f64) -> Option<Literal> {
    Some(Literal::Double(match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        _ => return compare(operator, a.partial_cmp(&b)),
    }))
}

fn apply(operator: &str, left: Literal, right: Literal) -> Option<Literal> {
    let (Some(a), Some(b)) = (left.integer(), right.integer()) else {
        return apply_to_floats(operator, left.to_f64(), right.to_f64());
    };
    let is_unsigned = |literal| matches!(literal, Literal::Unsigned(_));
    let unsigned = is_unsigned(left) || (is_unsigned(right) && !matches!(operator, "<<" | ">>"));
    let widen = |value: i64| if unsigned { i128::from(value as u64) } else { i128::from(value) };
    let (a, b) = (widen(a), widen(b));
    let value = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => (a as u64).checked_rem(b as u64)?.into(),
        "<<" => a << (b as u32).min(64),
        ">>" => a >> (b as u32).min(64),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "&&" => return Some(truth(a != 0 && b != 0)),
        "||" => return Some(truth(a != 0 || b != 0)),
        _ => return compare(operator, Some(a.cmp(&b))),
    };
    Some(if unsigned { Literal::Unsigned(value as u64) } else { Literal::Signed(value as i64) })
}

impl Parser<'_> {
    pub fn constant(&mut self) -> Result<Literal> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.nested(Self::constant)?;
        self.expect(":")?;
        let otherwise = self.nested(Self::constant)?;
        Ok(if self.require_integer(condition)? != 0 { then } else { otherwise })
    }

    pub fn integer(&mut self) -> Result<i64> {
        let value = self.constant()?;
        self.require_integer(value)
    }

    /// A plain number, where an operator may follow that is not part of it.
    pub fn count(&mut self) -> Result<u32> {
        let Token::Literal(literal) = self.token else { return Err(self.expected("a number")) };
        let value = self.require_integer(literal)?;
        self.advance();
        u32::try_from(value).map_err(|_| self.too_large(format!("{} does not fit in 32 bits", value as u64)))
    }

    /// The `+ 4` or `- 4` after a name, if there is one.
    pub fn offset(&mut self) -> Result<i64> {
        if self.eat("+") || self.at("-") { self.integer() } else { Ok(0) }
    }

    fn require_integer(&self, value: Literal) -> Result<i64> {
        value.integer().ok_or_else(|| self.malformed("expected an integer, found a float"))
    }

    fn binary(&mut self, above: u8) -> Result<Literal> {
        let mut left = self.unary()?;
        while let Token::Symbol(operator) = self.token
            && let Some(level) = precedence(operator).filter(|&level| level > above)
        {
            self.advance();
            let right = self.nested(|parser| parser.binary(level))?;
            left = apply(operator, left, right)
                .ok_or_else(|| self.malformed(format!("`{operator}` is not defined for these constants")))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Literal> {
        let value = match self.token {
            Token::Literal(literal) => literal,
            Token::Word(WARP_SIZE_NAME) => Literal::Signed(32),
            Token::Symbol(operator @ ("+" | "-" | "!" | "~" | "(")) => {
                self.advance();
                return self.nested(|parser| parser.prefixed(operator));
            }
            _ => return Err(self.expected("a constant")),
        };
        self.advance();
        Ok(value)
    }

    fn prefixed(&mut self, operator: &str) -> Result<Literal> {
        if operator == "(" {
            return self.parenthesized();
        }
        Ok(match (operator, self.unary()?) {
            ("+", value) => value,
            ("-", Literal::Signed(value)) => Literal::Signed(value.wrapping_neg()),
            ("-", Literal::Unsigned(value)) => Literal::Unsigned(value.wrapping_neg()),
            ("-", Literal::Single(bits)) => Literal::Single(bits ^ (1 << 31)),
            ("-", Literal::Double(value)) => Literal::Double(-value),
            ("!", value) => truth(self.require_integer(value)? == 0),
            (_, value) => Literal::Unsigned(!self.require_integer(value)? as u64),
        })
    }

    fn parenthesized(&mut self) -> Result<Literal> {
        let Token::Dotted(cast @ ("s64" | "u64")) = self.token else {
            let value = self.constant()?;
            return self.expect(")").map(|()| value);
        };
        self.advance();
        self.expect(")")?;
        let value = self.unary()?;
        let value = self.require_integer(value)?;
        Ok(if cast == "s64" { Literal::Signed(value) } else { Literal::Unsigned(value as u64) })
    }
}
