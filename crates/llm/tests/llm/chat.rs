use anywarp_gguf::Writer;
use anywarp_llm::{Message, Result};

use crate::{assert_refused, tokenizer_of};

fn render(template: &str) -> Result<String> {
    let tokenizer = tokenizer_of(Writer::new().byte_tokenizer().set("tokenizer.chat_template", template))?;
    tokenizer.chat(&[Message::system(" Be <brief> "), Message::user("é\\u003c"), Message::assistant("a|b")])
}

#[test]
fn templates_behave_as_in_transformers() {
    for (template, expected) in [
        (
            "{% for m in messages %}\n  {% if m.role != 'user' %}\n{{ m['role'] }}\r\n{% endif %}\n{% endfor %}\n",
            "system\nassistant\n",
        ),
        ("{{ bos_token + messages[0].content.strip().upper() + eos_token }}", "<s>BE <BRIEF></s>"),
        (
            "{{ messages[-1].content.split('|')[-1] }}{% if add_generation_prompt and not tools %}!{% endif %}",
            "b!",
        ),
        (
            "{{ messages[0].content | tojson }}{{ messages[1].content | tojson(ensure_ascii=false) }}",
            r#"" Be <brief> ""é\\u003c""#,
        ),
        (
            "{% for m in messages[1:] %}{% generation %}{{ m.role }}{% endgeneration %}{% break %}{% endfor %}",
            "user",
        ),
        ("{% if messages is iterable and tools is not iterable %}yes{% endif %}", "yes"),
        ("\u{feff}{% if true %}\ra\r{% endif %}\rb\r", "a\nb"),
        ("{{ strftime_now('%d %b %Y') | length }}", "11"),
    ] {
        assert_eq!(render(template).unwrap(), expected);
    }
}

#[test]
fn a_templates_failure_is_an_error() {
    assert_refused(render("{{ raise_exception('Roles must alternate') }}"), "Roles must alternate");
    assert_refused(render("{% if %}"), "chat template failed: syntax error");
    let plain = tokenizer_of(Writer::new().byte_tokenizer().remove("tokenizer.chat_template")).unwrap();
    assert_refused(plain.chat(&[]), "no chat template");
}

#[test]
fn a_conversation_starts_with_one_bos() {
    for template in ["{{ bos_token }}a", "a"] {
        let writer = Writer::new().byte_tokenizer().set("tokenizer.ggml.add_bos_token", true);
        let tokenizer = tokenizer_of(writer.set("tokenizer.chat_template", template)).unwrap();
        assert_eq!(tokenizer.encode_chat(&[]).unwrap(), [256, 97]);
    }
}
