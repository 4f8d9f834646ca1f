//! Brings a benchmark's data into its project, and takes none but the pinned version.

use std::fs;
use std::path::Path;
use std::time::Duration;

use lorimer_core::harness::File;
use lorimer_core::{InputError, root_cause};
use ring::digest::{SHA256, digest};

use super::adapter::DataFile;

const MAX_BYTES: u64 = 1 << 30;
const SILENCE: Duration = Duration::from_secs(60);

/// Puts `file` under `folder`, from `source` or else from its makers, unless it is there already.
pub async fn bring(
    file: &DataFile,
    folder: &Path,
    source: Option<&Path>,
    say: impl Fn(&str),
) -> Result<(), InputError> {
    let path = folder.join(&file.name);
    if fs::read(&path).is_ok_and(|bytes| is_pinned(file, &bytes)) {
        return Ok(());
    }
    let (bytes, origin) = match source {
        Some(source) => read(file, source)?,
        None => {
            say(&format!("Downloading {}", file.url));
            let failed = |why| {
                let remedy =
                    format!("Repeat the command, or save it as DIR/{} and give --source DIR.", file.name);
                InputError::new(format!("{} could not be downloaded: {why}", file.url), remedy)
            };
            (download(&file.url).await.map_err(failed)?, file.url.clone())
        }
    };
    if !is_pinned(file, &bytes) {
        return Err(InputError::new(
            format!("{origin} is not the pinned version: its SHA-256 is not {}", file.sha256),
            format!("Get it from {}, and keep its bytes as they are, line ends too.", file.url),
        ));
    }
    File::new(bytes).write_to(&path).map_err(|error| InputError::unwritable(&path, &error))
}

fn is_pinned(file: &DataFile, bytes: &[u8]) -> bool {
    let hash: String = digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    hash.eq_ignore_ascii_case(&file.sha256)
}

/// The source may also be the very folder that holds the file.
fn read(file: &DataFile, source: &Path) -> Result<(Vec<u8>, String), InputError> {
    let places =
        [file.name.as_str(), file.name.rsplit('/').next().unwrap_or_default()].map(|name| source.join(name));
    let Some(path) = places.iter().find(|path| path.metadata().is_ok_and(|it| it.is_file())) else {
        let remedy = format!("Give --source the folder that does, or save it there from {}.", file.url);
        return Err(InputError::new(format!("it holds no {}", file.name), remedy).in_file(source));
    };
    if path.metadata().is_ok_and(|it| it.len() > MAX_BYTES) {
        return Err(InputError::new(
            "it is larger than 1 GiB",
            format!("Get the pinned version from {}.", file.url),
        )
        .in_file(path));
    }
    Ok((fs::read(path).map_err(|error| InputError::unreadable(path, &error))?, path.display().to_string()))
}

async fn download(url: &str) -> Result<Vec<u8>, String> {
    let cause = |error: reqwest::Error| root_cause(&error.without_url());
    let url = url.parse().map_err(|_| "that is no web address".to_owned())?;
    let client = lorimer_gateway::http_client(&url)
        .redirect(reqwest::redirect::Policy::default())
        .read_timeout(SILENCE);
    let response = client.build().map_err(cause)?.get(url).send().await;
    let (mut response, mut bytes) =
        (response.and_then(|it| it.error_for_status()).map_err(cause)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() as u64 > MAX_BYTES {
            return Err("it is larger than 1 GiB".to_owned());
        }
    }
    Ok(bytes)
}
