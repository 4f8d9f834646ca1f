//! The files that rows name to start from.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::media;
use super::text::quote;
use crate::InputError;
use crate::tree::Tree;

/// Reads the files that rows start from, each set once.
pub struct Starts {
    /// Where a relative name is looked for, in order.
    folders: Vec<PathBuf>,
    private: Vec<PathBuf>,
    /// Rows often share a folder, which is read once.
    read: HashMap<String, Arc<Tree>>,
}

impl Starts {
    pub fn new(folders: Vec<PathBuf>, private: &[PathBuf]) -> Self {
        // The history of a repository that holds answers holds them too.
        let histories = private.iter().flat_map(|path| path.ancestors().skip(1)).map(|it| it.join(".git"));
        let private = histories.filter(|it| it.exists()).chain(private.iter().cloned()).collect();
        Self { folders, private, read: HashMap::new() }
    }

    /// `cell` is one path, a JSON list of them, or several on their own lines or between semicolons.
    pub fn read(&mut self, cell: &str) -> Result<Option<Arc<Tree>>, InputError> {
        if let Some(tree) = self.read.get(cell) {
            return Ok(Some(tree.clone()));
        }
        let split = || match self.find(cell) {
            Ok(_) => vec![cell.to_owned()],
            Err(_) => cell.split(['\n', ';']).map(|name| name.trim().to_owned()).collect(),
        };
        let names: Vec<String> = serde_json::from_str(cell).unwrap_or_else(|_| split());
        let paths = names.iter().filter(|name| !name.is_empty()).map(|name| self.find(name));
        let paths = paths.collect::<Result<Vec<_>, _>>()?;
        if paths.is_empty() {
            return Ok(None);
        }
        let tree = Tree::read_without_keys(&paths, &self.private).map_err(|error| {
            let file = error.file.as_deref().unwrap_or(&paths[0]).display();
            InputError::new(format!("this row starts from {file}, and {}", error.problem), error.remedy)
        })?;
        Ok(Some(self.read.entry(cell.to_owned()).or_insert(Arc::new(tree)).clone()))
    }

    fn find(&self, name: &str) -> Result<PathBuf, InputError> {
        media::find(&self.folders, name).ok_or_else(|| {
            let problem = format!("this row starts from {}, which does not exist", quote(name));
            InputError::new(problem, "Correct the path. It is relative to this file, or to lorimer.toml.")
        })
    }
}
