//! Reads tensors from safetensors files, one at a time so that loading needs little more memory than the model.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::axis::Axis;
use super::kernel::Floats;
use super::linear::Linear;
use crate::LocalError;
use crate::source::{Source, read_json};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// A tensor's numbers, as they are stored.
pub enum Values {
    Bf16(Vec<u8>),
    F32(Vec<f32>),
}

#[derive(Deserialize)]
struct Index {
    weight_map: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
    #[serde(skip)]
    path: PathBuf,
}

/// The tensors of a model's safetensors files.
pub struct Weights<'a> {
    source: &'a Source,
    entries: HashMap<String, Entry>,
}

impl<'a> Weights<'a> {
    pub fn open(source: &'a mut Source) -> Result<Self, LocalError> {
        let mut entries = HashMap::new();
        for file in files(source)? {
            let path = source.required(&file)?;
            entries.extend(header(&path).map_err(|error| LocalError::bad_file(&path, error))?);
        }
        Ok(Self { source, entries })
    }

    pub fn linear(&self, name: &str, outputs: Axis, inputs: Axis) -> Result<Linear, LocalError> {
        let bias = format!("{name}.bias");
        let bias = self.entries.contains_key(&bias).then(|| self.vector(&bias, outputs)).transpose()?;
        let values = self.tensor(&format!("{name}.weight"), &[outputs.size(), inputs.size()])?;
        Ok(Linear::new(&values, outputs, inputs, bias))
    }

    pub fn vector(&self, name: &str, axis: Axis) -> Result<Vec<Floats>, LocalError> {
        let values = match self.tensor(name, &[axis.size()])? {
            Values::Bf16(bytes) => convert(&bytes, |bits| half::bf16::from_le_bytes(bits).to_f32()),
            Values::F32(values) => values,
        };
        Ok((0..axis.strips()).map(|strip| axis.strip(&values, strip)).collect())
    }

    fn tensor(&self, name: &str, shape: &[usize]) -> Result<Values, LocalError> {
        let missing = || self.source.unsupported(format!("its weights have no {name}"));
        let entry = self.entries.get(name).ok_or_else(missing)?;
        let read = |size: usize| {
            let [start, end] = entry.data_offsets;
            let length = shape.iter().product::<usize>() * size;
            if entry.shape != shape || end - start != length as u64 {
                let reason = format!("{name} does not have the shape {shape:?} that config.json gives it");
                return Err(LocalError::bad_file(&entry.path, reason));
            }
            read_at(&entry.path, start, length).map_err(|error| LocalError::bad_file(&entry.path, error))
        };
        match entry.dtype.as_str() {
            "BF16" => Ok(Values::Bf16(read(2)?)),
            "F16" => Ok(Values::F32(convert(&read(2)?, |bits| half::f16::from_le_bytes(bits).to_f32()))),
            "F32" => Ok(Values::F32(convert(&read(4)?, f32::from_le_bytes))),
            other => Err(self.source.unsupported(format!("its weights are {other}, not BF16, F16 or F32"))),
        }
    }
}

fn files(source: &mut Source) -> Result<BTreeSet<String>, LocalError> {
    const SINGLE: &str = "model.safetensors";
    if source.optional(SINGLE)?.is_none()
        && let Some(path) = source.optional("model.safetensors.index.json")?
    {
        let files: BTreeSet<_> = read_json::<Index>(&path)?.weight_map.into_values().collect();
        return match files.iter().find(|file| !crate::hub::is_plain_name(file)) {
            Some(file) => Err(LocalError::bad_file(&path, format!("{file:?} is not a file beside it"))),
            None => Ok(files),
        };
    }
    Ok([SINGLE.to_owned()].into())
}

/// A file's tensors, with offsets that count from its start and lie within it.
fn header(path: &Path) -> io::Result<Vec<(String, Entry)>> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES.min(size) {
        return Err(io::Error::other("it is not a safetensors file"));
    }
    let mut header: HashMap<String, Value> = serde_json::from_slice(&read_at(path, 8, length as usize)?)?;
    header.remove("__metadata__");
    let entry = |(name, value)| {
        let entry: Entry = serde_json::from_value(value)?;
        let [start, end] = entry.data_offsets.map(|offset| offset.saturating_add(8 + length));
        if start > end || end > size {
            return Err(io::Error::other("it is cut short"));
        }
        Ok((name, Entry { data_offsets: [start, end], path: path.to_owned(), ..entry }))
    };
    header.into_iter().map(entry).collect()
}

fn read_at(path: &Path, start: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = vec![0; length];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn convert<const SIZE: usize>(bytes: &[u8], value: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(value).collect()
}
