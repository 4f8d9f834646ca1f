//! `lorimer view`.

use std::net::{Ipv4Addr, SocketAddr};

use lorimer_core::InputError;
use lorimer_engine::EngineError;
use lorimer_viewer::{Reader, Secret};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::context::{Context, Status};

const USUAL_PORT: u16 = 8401;

#[derive(clap::Args)]
pub struct Args {
    /// The run that the printed address opens [default: the list of runs]
    run: Option<String>,
    /// 0 picks a free one [default: 8401, or a free one if that is taken]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    let mut reader = Reader::new(context.root()?, super::presenters())?;
    let page = match &args.run {
        Some(name) => format!("#/{}", reader.run(Some(name))?.name()),
        None => String::new(),
    };
    let bind = |port| TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let port = args.port.unwrap_or(USUAL_PORT);
    let listener = match bind(port).await {
        Err(_) if args.port.is_none() => bind(0).await,
        bound => bound,
    };
    let cannot_listen =
        |error| InputError::new(format!("cannot listen on port {port}: {error}"), "Pass another --port.");
    let listener = listener.map_err(cannot_listen)?;
    let secret =
        Secret::new().map_err(|error| EngineError::Fault(format!("there are no random numbers: {error}")))?;
    let url = format!("http://{}/{secret}/{page}", listener.local_addr().map_err(cannot_listen)?);

    let fault = |error| EngineError::Fault(format!("the viewer failed: {error}"));
    let mut ctrl_c = signal(SignalKind::interrupt()).map_err(fault)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(fault)?;
    context.show(&json!({"url": url}), || format!("{url}\n"));
    context.terminal.tell("Open that in a browser. Ctrl-C stops the viewer.");
    tokio::select! {
        served = lorimer_viewer::serve(listener, reader, secret) => served.map_err(fault)?,
        _ = ctrl_c.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(Status::Finished)
}
