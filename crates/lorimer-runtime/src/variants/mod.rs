//! A harness that is a set of harnesses, with a rule for which takes each task.
//!
//! The folder stays a whole harness of its own, which is the first variant. The others are whole harnesses in
//! folders under `variants/`.

mod cues;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use lorimer_core::InputError;
use lorimer_core::harness::{File, Files, Harness};
use lorimer_core::task::Visible;
use lorimer_core::toml_file::TomlFile;
use serde::{Deserialize, Serialize};

pub use self::cues::Cues;
use crate::{Prepared, Runtime};

/// A harness that holds this file is a set.
pub const FILE_NAME: &str = "variants.toml";
pub const MAX_VARIANTS: usize = 32;
const MAX_ROUTES: usize = 1000;
const ROOT: &str = ".";
const FOLDER: &str = "variants/";
const HEADER: &str = "# Which variant takes each task: the route with the task's group, or else the route whose words in the\n\
                      # task weigh most, or else the default. \".\" is this folder's own harness.\n";

/// A set, taken apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Set {
    /// Each with its folder. The first is the set's own folder.
    pub members: Vec<(String, Harness)>,
    pub clusters: Vec<Cues>,
    /// The member that takes each cluster, and then the one that takes a task of no cluster.
    pub takers: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Routing {
    default: Option<String>,
    #[serde(default)]
    routes: Vec<Route>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Route {
    variant: String,
    group: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    words: BTreeMap<String, f64>,
}

impl Set {
    /// A set of these harnesses, whose folders are named by their numbers.
    pub fn new(members: Vec<(usize, Harness)>, clusters: Vec<Cues>, takers: Vec<usize>) -> Self {
        let folder = |place, number| if place == 0 { ROOT.to_owned() } else { format!("{FOLDER}{number}") };
        let members =
            members.into_iter().enumerate().map(|(place, (number, it))| (folder(place, number), it));
        Self { members: members.collect(), clusters, takers }
    }

    /// `None` for a harness that is no set.
    pub fn of(harness: &Harness) -> Result<Option<Self>, InputError> {
        let Some(source) = harness.files().get(FILE_NAME) else { return Ok(None) };
        let file = TomlFile::from_bytes(FILE_NAME, &source.bytes)?;
        let Routing { default, routes } = file.parse()?;
        if routes.len() > MAX_ROUTES {
            return Err(file.error("routes", format!("there are over {MAX_ROUTES} routes"), "Join some."));
        }
        let mut own = harness.files().clone();
        own.remove(FILE_NAME);
        let mut members = vec![(ROOT.to_owned(), harness.clone())];
        let mut place_of = |folder: &str, key: &str| {
            let folder = folder.trim_end_matches('/');
            if let Some(place) = members.iter().position(|(known, _)| known == folder) {
                return Ok(place);
            }
            let prefix = format!("{folder}/");
            let inside = own.extract_if(.., |path, _| path.starts_with(&prefix));
            let files: Files = inside.map(|(path, file)| (path[prefix.len()..].to_owned(), file)).collect();
            let problem = if !folder.starts_with(FOLDER) || files.is_empty() {
                format!("the harness has no variant in `{folder}`")
            } else if files.contains_key(FILE_NAME) {
                format!("`{folder}` is itself a set of variants")
            } else if members.len() == MAX_VARIANTS {
                format!("there are over {MAX_VARIANTS} variants")
            } else {
                members.push((folder.to_owned(), Harness::new(files)));
                return Ok(members.len() - 1);
            };
            let remedy =
                "Name \".\", or a folder such as \"variants/2\" that holds one harness and is not ignored.";
            Err(file.error(key, problem, remedy))
        };
        let (mut clusters, mut takers) = (Vec::new(), Vec::new());
        for (index, Route { variant, group, words }) in routes.into_iter().enumerate() {
            takers.push(place_of(&variant, &format!("routes.{index}.variant"))?);
            let usable = |(word, weight): (&String, &f64)| Cues::is_word(word) && weight.is_finite();
            if let Some((word, _)) = words.iter().find(|&it| !usable(it)) {
                let remedy = "Give single words in lower case, each with a number: words = { refund = 1.0 }.";
                return Err(file.error(
                    &format!("routes.{index}.words.{word}"),
                    format!("`{word}` can match no task"),
                    remedy,
                ));
            }
            clusters.push(Cues { group, words });
        }
        takers.push(place_of(default.as_deref().unwrap_or(ROOT), "default")?);
        members[0].1 = Harness::new(own);
        Ok(Some(Self { members, clusters, takers }))
    }

    /// The set as one harness.
    pub fn harness(&self) -> Harness {
        let mut files = self.members[0].1.files().clone();
        for (folder, member) in &self.members[1..] {
            files
                .extend(member.files().iter().map(|(path, file)| (format!("{folder}/{path}"), file.clone())));
        }
        let folder = |cluster: usize| self.members[self.takers[cluster]].0.clone();
        let route = |(cluster, Cues { group, words })| Route { variant: folder(cluster), group, words };
        let routing = Routing {
            default: Some(folder(self.clusters.len())),
            routes: self.clusters.iter().cloned().enumerate().map(route).collect(),
        };
        let text = toml::to_string(&routing).unwrap_or_default();
        files.insert(FILE_NAME.to_owned(), File::new(format!("{HEADER}{text}")));
        Harness::new(files)
    }
}

pub(crate) struct Variants {
    /// At least one, and none is itself a set.
    pub members: Vec<Arc<Prepared>>,
    clusters: Vec<Cues>,
    takers: Vec<usize>,
}

impl Variants {
    pub fn new(runtime: &Runtime, harness: &Harness, folder: &Path) -> Result<Self, InputError> {
        let no_set = || InputError::new(format!("it has no {FILE_NAME}"), "Add one.");
        let Set { members, clusters, takers } = Set::of(harness)?.ok_or_else(no_set)?;
        let prepare = |(name, member): &(String, Harness)| match name.as_str() {
            ROOT => runtime.prepare(member, folder),
            _ => runtime.prepare(member, &folder.join(name)).map_err(|error| {
                let file = Path::new(name).join(error.file.as_deref().unwrap_or(Path::new("")));
                error.in_file(file)
            }),
        };
        Ok(Self { members: members.iter().map(prepare).collect::<Result<_, _>>()?, clusters, takers })
    }

    pub fn route(&self, task: &Visible) -> &Arc<Prepared> {
        &self.members[self.takers[Cues::cluster_of(&self.clusters, task)]]
    }
}
