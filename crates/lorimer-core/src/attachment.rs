//! An image or a PDF in a message.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

use crate::Digest;

pub const MAX_BYTES: usize = 20 << 20;
/// In pixels.
const MAX_SIDE: usize = 16_384;
const PDF: &str = "application/pdf";

/// A file that a model is shown as it is. Two are equal if they were made from the same content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub id: Digest,
    pub media_type: String,
    /// In base64. Traces leave it out.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub data: Arc<str>,
}

/// Why some bytes cannot be shown to a model. Each message follows the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AttachmentError {
    #[error("is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("is wider or taller than the limit of {MAX_SIDE} pixels")]
    TooManyPixels,
    #[error("is not a PNG, JPEG, GIF or WebP image, nor a PDF")]
    UnknownKind,
    #[error("is not valid base64")]
    NotBase64,
}

impl Attachment {
    /// Checks a file's bytes. Their content tells the kind, whatever the file is called.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, AttachmentError> {
        if bytes.len() > MAX_BYTES {
            return Err(AttachmentError::TooLarge);
        }
        let media_type = match imagesize::image_type(bytes) {
            Ok(ImageType::Png) => "image/png",
            Ok(ImageType::Jpeg) => "image/jpeg",
            Ok(ImageType::Gif) => "image/gif",
            Ok(ImageType::Webp) => "image/webp",
            _ if bytes.starts_with(b"%PDF-") => PDF,
            _ => return Err(AttachmentError::UnknownKind),
        };
        if media_type != PDF {
            let size = imagesize::blob_size(bytes).map_err(|_| AttachmentError::UnknownKind)?;
            if size.width.max(size.height) > MAX_SIDE {
                return Err(AttachmentError::TooManyPixels);
            }
        }
        Ok(Self::unchecked(media_type, &BASE64_STANDARD.encode(bytes)))
    }

    /// As [`Self::from_bytes`], for base64 or a `data:` URL.
    pub fn from_base64(text: &str) -> Result<Self, AttachmentError> {
        let data = text.split_once(";base64,").map_or(text, |(_, data)| data);
        let bytes = BASE64_STANDARD.decode(data.split_ascii_whitespace().collect::<String>());
        Self::from_bytes(&bytes.map_err(|_| AttachmentError::NotBase64)?)
    }

    /// Takes the sender's word for what `data` is.
    pub fn unchecked(media_type: &str, data: &str) -> Self {
        Self { id: Digest::of([data]), media_type: media_type.to_owned(), data: data.into() }
    }

    pub fn is_pdf(&self) -> bool {
        self.media_type == PDF
    }

    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&*self.data).unwrap_or_default()
    }

    /// A name that comes from its content, since the original name could give an answer away.
    pub fn file_name(&self) -> String {
        format!("{}.{}", self.id.short(), self.media_type.rsplit('/').next().unwrap_or_default())
    }

    /// What stands for it in text, where it is called `name`.
    pub fn placeholder(&self, name: &str) -> String {
        format!("[{}: {name}]", if self.is_pdf() { "document" } else { "image" })
    }

    pub fn without_data(&self) -> Self {
        Self { data: Arc::default(), ..self.clone() }
    }
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}
