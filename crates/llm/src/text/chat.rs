//! Chat templates: Jinja, set up as Hugging Face's `transformers` sets it up.

use std::ffi::CString;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Kwargs;
use minijinja::{Environment, ErrorKind, Value, context};

use crate::{Error, Result};

/// A template comes with the model, and must not run for ever. Real ones take thousands of steps.
const MOST_STEPS: u64 = 20_000_000;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: &'static str,
    content: String,
}

impl Message {
    /// Instructions for the model, which come first.
    pub fn system(content: impl Into<String>) -> Message {
        Message { role: "system", content: content.into() }
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Message {
        Message { role: "user", content: content.into() }
    }

    /// An earlier reply of the model.
    pub fn assistant(content: impl Into<String>) -> Message {
        Message { role: "assistant", content: content.into() }
    }
}

pub fn render(template: &str, messages: &[Message], bos_token: &str, eos_token: &str) -> Result<String> {
    let messages: Value =
        messages.iter().map(|it| context!(role => it.role, content => it.content.as_str())).collect();
    let variables =
        context!(messages, bos_token, eos_token, add_generation_prompt => true, tools => (), documents => ());
    environment()
        .and_then(|environment| {
            environment.render_named_str("chat_template", &plain_jinja(template), variables)
        })
        .map_err(|error| Error::Invalid(format!("the model's chat template failed: {error}")))
}

fn environment() -> std::result::Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(MOST_STEPS));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| {
        Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_function("strftime_now", strftime_now);
    environment.add_filter("tojson", to_json);
    // minijinja's own takes `none` for an empty list.
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    Ok(environment)
}

/// Jinja reads every line ending as `\n`. `generation` blocks only mark what training learns from.
fn plain_jinja(template: &str) -> String {
    let mut template = template.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    for open in ["{% ", "{%- "] {
        template = template.replace(&format!("{open}generation "), &format!("{open}if true "));
        template = template.replace(&format!("{open}endgeneration "), &format!("{open}endif "));
    }
    template
}

/// Jinja's own escapes what HTML would mistake, but that of `transformers` does not.
fn to_json(
    value: &Value,
    indent: Option<Value>,
    options: Kwargs,
) -> std::result::Result<String, minijinja::Error> {
    options.get::<Option<bool>>("ensure_ascii")?;
    let unescape = |part: &str| {
        part.replace(r"\u003c", "<").replace(r"\u003e", ">").replace(r"\u0026", "&").replace(r"\u0027", "'")
    };
    let json = minijinja::filters::tojson(value, indent, options)?.to_string();
    Ok(json.split(r"\\").map(unescape).collect::<Vec<_>>().join(r"\\"))
}

fn strftime_now(format: &str) -> String {
    let (format, mut text) = (CString::new(format).unwrap_or_default(), [0u8; 256]);
    // SAFETY: zeros are a valid `tm`, the format ends in a zero, and `strftime` keeps within the length.
    let length = unsafe {
        let mut local: libc::tm = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &local)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}
