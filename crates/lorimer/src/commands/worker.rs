//! `lorimer worker`.

use std::path::PathBuf;

use lorimer_engine::EngineError;

use crate::context::{Context, Status, between};

/// Each setting of the cluster's may also come from `[cluster]` in ./lorimer.toml.
#[derive(clap::Args)]
#[cfg_attr(not(feature = "temporal"), allow(dead_code))]
pub struct Args {
    /// The Temporal server
    #[arg(long, value_name = "HOST:PORT")]
    temporal: Option<String>,
    /// file:///FOLDER or s3://BUCKET/PREFIX
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Temporal's namespace [default: default]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// The variable that holds Temporal's API key
    #[arg(long, value_name = "VARIABLE")]
    api_key_env: Option<String>,
    /// Use TLS, as it also does with an API key or any --tls- option
    #[arg(long)]
    tls: bool,
    /// A PEM file of the authorities to trust, in place of the system's
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// A client certificate
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The name in the server's certificate, if it is not the host's
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Rollouts at once
    #[arg(long, short, default_value_t = 16, value_name = "N", value_parser = between(1, 1000))]
    jobs: usize,
    /// What progress and errors call it [default: its host and process]
    #[arg(long)]
    name: Option<String>,
    /// A model that it may download and run in process, besides those in its cache. May be repeated
    #[arg(long, value_name = "NAME")]
    local_model: Vec<String>,
    /// Take no tasks that need a container
    #[arg(long)]
    no_containers: bool,
}

#[cfg(not(feature = "temporal"))]
pub async fn run(_: Args, _: &Context) -> Result<Status, EngineError> {
    Err(lorimer_engine::no_cluster().into())
}

#[cfg(feature = "temporal")]
pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    use lorimer_core::config::ClusterSettings;
    use lorimer_core::toml_file::TomlFile;
    use lorimer_core::{InputError, text};

    let path = context.config_path().ok();
    let file =
        path.map(|path| ClusterSettings::read(&TomlFile::read(&path)?)).transpose()?.unwrap_or_default();
    let settings = ClusterSettings {
        temporal: args.temporal.unwrap_or(file.temporal),
        store: args.store.unwrap_or(file.store),
        namespace: args.namespace.unwrap_or(file.namespace),
        api_key_env: args.api_key_env.or(file.api_key_env),
        tls: args.tls.then_some(true).or(file.tls),
        tls_ca: args.tls_ca.or(file.tls_ca),
        tls_cert: args.tls_cert.or(file.tls_cert),
        tls_key: args.tls_key.or(file.tls_key),
        tls_server_name: args.tls_server_name.or(file.tls_server_name),
        ..file
    };
    settings.validate().map_err(|error| {
        let remedy = format!("{} Give it as a flag, or under [cluster] in lorimer.toml.", error.remedy);
        InputError { remedy, ..error }
    })?;
    let name = args.name.unwrap_or_else(|| {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "worker".into());
        format!("{}-{}", host.trim(), std::process::id())
    });
    context.warn_of_no_sandbox();
    let offer = lorimer_cluster::Offer {
        name: name.clone(),
        jobs: args.jobs,
        no_sandbox: context.globals.no_sandbox,
        no_containers: args.no_containers,
        local_models: args.local_model,
        progress: context.terminal.clone(),
        settings,
    };
    let drain = context.on_signal(
        "Draining: the rollouts in hand will finish, and no more are taken. Ctrl-C quits at once.",
        "Stopped. Other workers will take over its rollouts.",
    );
    let finished = lorimer_cluster::work(offer, drain).await?;
    let object = serde_json::json!({"worker": name, "rollouts": finished});
    context.show(&object, || format!("{name} finished {}.\n", text::count(finished, "rollout")));
    Ok(Status::Finished)
}
