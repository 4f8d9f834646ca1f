//! The server, the store and the workers.

use lorimer_core::config::ClusterSettings;

use super::{Checks, Level};

#[cfg(not(feature = "temporal"))]
pub async fn check(checks: &mut Checks, _: &ClusterSettings) {
    checks.add("cluster", Level::Failed, lorimer_engine::no_cluster());
}

#[cfg(feature = "temporal")]
pub async fn check(checks: &mut Checks, settings: &ClusterSettings) {
    let workers = match lorimer_cluster::inspect(settings).await {
        Ok(workers) => workers,
        Err(error) => return checks.add("cluster", Level::Failed, error),
    };
    checks.add("cluster", Level::Ok, format!("{} and {}", settings.temporal, settings.store));
    if workers.is_empty() {
        checks.add("worker", Level::Warning, "none is running. Start `lorimer worker`.");
    }
    for worker in workers {
        checks.add(
            "worker",
            if worker.is_compatible() { Level::Ok } else { Level::Warning },
            worker.describe(),
        );
    }
}
