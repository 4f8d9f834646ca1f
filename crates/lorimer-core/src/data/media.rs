//! The images and documents that a data file holds or names.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::text::quote;
use crate::attachment::{self, Attachment, AttachmentError};
use crate::{InputError, decode};

/// Of all the attachments of one data file, which are held in memory.
const MAX_TOTAL_BYTES: usize = 1 << 30;
const EXTENSIONS: [&str; 6] = [".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf"];
const REMEDY: &str = "Give a PNG, JPEG, GIF, WebP or PDF, as a data: URL or by its path from the task file.";

/// Reads each attachment once. The default reads no file, and takes only what is written out in base64.
#[derive(Default)]
pub struct Media {
    /// Where a relative name is looked for, in order.
    folders: Vec<PathBuf>,
    private: Vec<PathBuf>,
    read: HashMap<String, Attachment>,
    total_bytes: usize,
}

/// Whether `text` is the name or the address of a file that could be attached.
pub fn is_file_name(text: &str) -> bool {
    let name = text.split('?').next().unwrap_or(text).to_lowercase();
    !text.contains('\n') && EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

pub fn is_data_url(text: &str) -> bool {
    (text.starts_with("data:image/") || text.starts_with("data:application/pdf")) && text.contains(";base64,")
}

/// The path that `name` stands for under one of `folders`, if it exists.
pub fn find(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    // A sheet that was saved on Windows has backslashes.
    let spellings = [name.to_owned(), name.replace('\\', "/")];
    let mut paths = folders.iter().flat_map(|folder| spellings.iter().map(|name| folder.join(name)));
    paths.find(|path| path.exists())
}

impl Media {
    pub fn new(folders: Vec<PathBuf>, private: &[PathBuf]) -> Self {
        Self { folders, private: private.to_vec(), ..Self::default() }
    }

    /// `source` is a `data:` URL or a file's name.
    pub fn attach(&mut self, source: &str) -> Result<Attachment, InputError> {
        if source.starts_with("data:") {
            return self.attach_base64(source);
        }
        if let Some(known) = self.read.get(source) {
            return Ok(known.clone());
        }
        let read = Attachment::from_bytes(&self.bytes_of(source)?);
        let attachment = self.count(&quote(source), read)?;
        self.read.insert(source.to_owned(), attachment.clone());
        Ok(attachment)
    }

    pub fn attach_base64(&mut self, data: &str) -> Result<Attachment, InputError> {
        self.count("an attachment", Attachment::from_base64(data))
    }

    /// Whether `text` names an image or a PDF that is there.
    pub fn has_file(&self, text: &str) -> bool {
        is_file_name(text) && find(&self.folders, text).is_some()
    }

    /// The text of a file that a row names.
    pub fn text_of(&self, name: &str) -> Result<String, InputError> {
        let text = decode::strict(&self.bytes_of(name)?);
        text.map_err(|error| InputError::new(format!("in {}, {}", quote(name), error.problem), error.remedy))
    }

    fn count(
        &mut self,
        name: &str,
        read: Result<Attachment, AttachmentError>,
    ) -> Result<Attachment, InputError> {
        let attachment = read.map_err(|error| InputError::new(format!("{name} {error}"), REMEDY))?;
        self.total_bytes += attachment.data.len();
        if self.total_bytes > MAX_TOTAL_BYTES {
            let problem = format!("its attachments pass the limit of {} GiB in all", MAX_TOTAL_BYTES >> 30);
            return Err(InputError::new(problem, "Use fewer rows, or smaller images."));
        }
        Ok(attachment)
    }

    fn bytes_of(&self, name: &str) -> Result<Vec<u8>, InputError> {
        let refuse = |fault: &str| InputError::new(format!("{} {fault}", quote(name)), REMEDY);
        if self.folders.is_empty() {
            return Err(InputError::new("an attachment is given by its address", "Send it as a data: URL."));
        }
        if name.starts_with("http://") || name.starts_with("https://") {
            return Err(refuse("is on the web, from which Lorimer downloads nothing"));
        }
        let path =
            find(&self.folders, name.trim_start_matches("file://")).and_then(|it| it.canonicalize().ok());
        let path = path.filter(|path| path.is_file()).ok_or_else(|| refuse("is not a file that exists"))?;
        if self.private.iter().any(|private| path.starts_with(private)) {
            return Err(refuse("holds answers, settings or keys, which no agent may see"));
        }
        let unreadable = |error| refuse(&format!("cannot be read: {error}"));
        if Path::metadata(&path).map_err(unreadable)?.len() > attachment::MAX_BYTES as u64 {
            return Err(refuse(&AttachmentError::TooLarge.to_string()));
        }
        fs::read(&path).map_err(unreadable)
    }
}
