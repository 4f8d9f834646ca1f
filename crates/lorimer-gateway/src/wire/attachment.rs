//! The shape of an image or a PDF in each protocol.

use lorimer_core::attachment::Attachment;
use lorimer_core::chat::Message;
use serde_json::{Value, json};

use super::Protocol;

/// Reads a `data:` URL, or else base64 of `media_type`. `None` for a kind that not every protocol takes.
pub(super) fn read(media_type: &str, data: &str) -> Option<Attachment> {
    let in_url = data.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let (media_type, data) = in_url.unwrap_or((media_type, data));
    Some(Attachment::unchecked(media_type, data)).filter(|it| it.is_pdf() || media_type.starts_with("image/"))
}

/// A part for each of a message's attachments.
pub(super) fn parts(message: &Message, protocol: Protocol) -> Vec<Value> {
    message.attachments.iter().map(|attachment| part(attachment, protocol)).collect()
}

fn part(attachment: &Attachment, protocol: Protocol) -> Value {
    let Attachment { media_type, data, .. } = attachment;
    let url = || format!("data:{media_type};base64,{data}");
    let file = || json!({"filename": "document.pdf", "file_data": url()});
    match (protocol, attachment.is_pdf()) {
        (Protocol::Chat, false) => json!({"type": "image_url", "image_url": {"url": url()}}),
        (Protocol::Chat, true) => json!({"type": "file", "file": file()}),
        (Protocol::Responses, false) => json!({"type": "input_image", "image_url": url()}),
        (Protocol::Responses, true) => {
            let mut part = file();
            part["type"] = "input_file".into();
            part
        }
        (Protocol::Messages, is_pdf) => json!({
            "type": if is_pdf { "document" } else { "image" },
            "source": {"type": "base64", "media_type": media_type, "data": data},
        }),
        (Protocol::Gemini, _) => json!({"inlineData": {"mimeType": media_type, "data": data}}),
    }
}
