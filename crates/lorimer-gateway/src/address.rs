//! Where a model's calls go, and in which protocol.

use std::net::IpAddr;

use lorimer_core::config::{Api, ModelSettings, Provider};
use reqwest::Url;

use crate::model::Variables;
use crate::profile::Profile;
use crate::wire::Protocol;

/// A vendor's public address, and the variables that its SDK reads.
pub(crate) struct Vendor {
    url: &'static str,
    url_variables: &'static [&'static str],
    /// Each variable that may hold the key, with the header that takes it. The first that is set is used.
    pub keys: &'static [(&'static str, &'static str)],
    /// The one of them to suggest.
    pub usual_key: &'static str,
    /// Variables that each hold one header's value, with that header.
    pub header_variables: &'static [(&'static str, &'static str)],
    /// Holds further headers, one `Name: value` to a line.
    pub header_list_variable: Option<&'static str>,
}

const OPENAI: Vendor = Vendor {
    url: "https://api.openai.com/v1",
    url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
    keys: &[("OPENAI_API_KEY", "authorization")],
    usual_key: "OPENAI_API_KEY",
    header_variables: &[("OPENAI_ORG_ID", "openai-organization"), ("OPENAI_PROJECT_ID", "openai-project")],
    header_list_variable: Some("OPENAI_CUSTOM_HEADERS"),
};
const ANTHROPIC: Vendor = Vendor {
    url: "https://api.anthropic.com",
    url_variables: &["ANTHROPIC_BASE_URL"],
    keys: &[("ANTHROPIC_API_KEY", "x-api-key"), ("ANTHROPIC_AUTH_TOKEN", "authorization")],
    usual_key: "ANTHROPIC_API_KEY",
    header_variables: &[],
    header_list_variable: Some("ANTHROPIC_CUSTOM_HEADERS"),
};
const GOOGLE: Vendor = Vendor {
    url: "https://generativelanguage.googleapis.com",
    url_variables: &["GOOGLE_GEMINI_BASE_URL"],
    keys: &[("GOOGLE_API_KEY", "x-goog-api-key"), ("GEMINI_API_KEY", "x-goog-api-key")],
    usual_key: "GEMINI_API_KEY",
    header_variables: &[],
    header_list_variable: None,
};

impl Vendor {
    pub fn of(provider: Provider) -> &'static Self {
        match provider {
            Provider::Anthropic => &ANTHROPIC,
            Provider::Gemini => &GOOGLE,
            Provider::OpenAi | Provider::Local => &OPENAI,
        }
    }

    /// Whether an SDK reads `variable` for something other than a key.
    pub fn is_setting(variable: &str) -> bool {
        [OPENAI, ANTHROPIC, GOOGLE].iter().any(|vendor| {
            vendor.url_variables.contains(&variable)
                || vendor.header_variables.iter().any(|(name, _)| *name == variable)
                || vendor.header_list_variable == Some(variable)
        })
    }

    /// The variable that points its SDK elsewhere, with its value.
    fn redirection(&self, variables: Variables) -> Option<(&'static str, String)> {
        self.url_variables.iter().find_map(|name| Some((*name, variables(name)?)))
    }
}

pub(crate) struct Address {
    base: Url,
    provider: Provider,
    name: String,
    /// The variable that gave it, if `base_url` did not.
    pub variable: Option<&'static str>,
    pub is_vendors: bool,
    /// It is where the vendor's SDK would call, given the same environment.
    pub is_sdks: bool,
    /// The variable that points the SDK at another server, for which the usual key must then be meant.
    pub key_is_for: Option<&'static str>,
}

/// Why an address cannot be used, and the variable that gave it, if any.
pub(crate) struct BadAddress(pub String, pub Option<&'static str>);

impl Address {
    pub fn of(settings: &ModelSettings, variables: Variables) -> Result<Self, BadAddress> {
        let (provider, name) = settings.provider().unwrap_or((Provider::OpenAi, ""));
        let vendor = Vendor::of(provider);
        let redirection = vendor.redirection(variables);
        let sdks = redirection.as_ref().map_or(vendor.url, |(_, url)| url);
        let variable = redirection.as_ref().map(|(name, _)| *name);
        let given_by = variable.filter(|_| settings.base_url.is_none());
        let base =
            parse(settings.base_url.as_deref().unwrap_or(sdks)).map_err(|why| BadAddress(why, given_by))?;
        let shares_origin =
            |other: &str| Url::parse(other).is_ok_and(|other| other.origin() == base.origin());
        let is_sdks = shares_origin(sdks);
        Ok(Self {
            provider,
            name: name.trim_start_matches("models/").to_owned(),
            variable: given_by,
            is_vendors: shares_origin(vendor.url),
            is_sdks,
            key_is_for: variable.filter(|_| !is_sdks),
            base,
        })
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    /// Google Cloud names the model in the path, under a project, and takes only bearer tokens.
    pub fn is_vertex(&self) -> bool {
        let path = self.base.path();
        self.provider != Provider::OpenAi && path.contains("/projects/") && path.contains("/locations/")
    }

    /// The protocol that the user chose, by `api` or by the end of the address.
    pub fn chosen_protocol(&self, api: Option<Api>) -> Option<Protocol> {
        let path = self.base.path().trim_end_matches('/');
        match (self.provider, api) {
            (Provider::Anthropic, _) => Some(Protocol::Messages),
            (Provider::Gemini, _) => Some(Protocol::Gemini),
            (_, Some(Api::Chat)) => Some(Protocol::Chat),
            (_, Some(Api::Responses)) => Some(Protocol::Responses),
            _ if path.ends_with("/chat/completions") => Some(Protocol::Chat),
            _ if path.ends_with("/responses") => Some(Protocol::Responses),
            _ => None,
        }
    }

    /// The protocol to begin with. Every compatible server has Chat Completions, and only some have Responses.
    pub fn protocol(&self, api: Option<Api>) -> Protocol {
        let wants_responses = self.is_vendors || Profile::of(&self.name).needs_responses;
        self.chosen_protocol(api).unwrap_or(if wants_responses {
            Protocol::Responses
        } else {
            Protocol::Chat
        })
    }

    pub fn url(&self, protocol: Protocol, embeds: bool) -> Url {
        let path = self.base.path().trim_end_matches('/');
        let versioned = |version: &str| match path.rsplit('/').next() {
            Some("v1" | "v1beta" | "v1alpha") => path.to_owned(),
            _ => format!("{path}/{version}"),
        };
        let published_by = |publisher: &str| {
            format!("{}/publishers/{publisher}", path.split("/publishers/").next().unwrap_or(path))
        };
        let endings = ["/chat/completions", "/responses", "/embeddings"];
        let openai = endings.iter().find_map(|ending| path.strip_suffix(ending));
        let openai = openai.unwrap_or(if path.is_empty() { "/v1" } else { path });
        let name = &self.name;
        let mut url = self.base.clone();
        url.set_path(&match protocol {
            Protocol::Gemini => {
                let root = if self.is_vertex() { published_by("google") } else { versioned("v1beta") };
                let method = if embeds { "batchEmbedContents" } else { "streamGenerateContent" };
                format!("{root}/models/{name}:{method}")
            }
            _ if embeds => format!("{openai}/embeddings"),
            Protocol::Chat => format!("{openai}/chat/completions"),
            Protocol::Responses => format!("{openai}/responses"),
            Protocol::Messages if self.is_vertex() => {
                format!("{}/models/{name}:streamRawPredict", published_by("anthropic"))
            }
            Protocol::Messages => format!("{}/messages", versioned("v1")),
        });
        if protocol == Protocol::Gemini && !embeds {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }
}

fn parse(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    if !["http", "https"].contains(&url.scheme()) {
        return Err("it does not begin with http:// or https://".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it holds a user name or a password".into());
    }
    Ok(url)
}

/// An environment variable, unless it is blank.
pub(crate) fn from_environment(variable: &str) -> Option<String> {
    std::env::var(variable).ok().and_then(non_blank)
}

pub(crate) fn non_blank(value: String) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Where this process would call a model: its `base_url`, or else where the vendor's SDK would. `None` for `local/`.
pub fn base_url_of(settings: &ModelSettings) -> Option<String> {
    let (provider, _) = settings.provider().filter(|(provider, _)| *provider != Provider::Local)?;
    let vendor = Vendor::of(provider);
    let sdks = || vendor.redirection(&from_environment).map_or(vendor.url.to_owned(), |(_, url)| url);
    Some(settings.base_url.clone().unwrap_or_else(sdks))
}

/// Whether a model runs on this machine. A vendor's model at a loopback address is behind a proxy, and does not.
pub fn is_on_this_machine(settings: &ModelSettings) -> bool {
    let Some(base_url) = base_url_of(settings) else { return true };
    let is_vendors = settings.provider().is_some_and(|(_, name)| Profile::of(name).is_known());
    !is_vendors && Url::parse(&base_url).is_ok_and(|url| is_loopback(&url))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_works_with_or_without_its_version() {
        for (base, protocol, path) in [
            ("", Protocol::Chat, "/v1/chat/completions"),
            ("/api/v3/", Protocol::Chat, "/api/v3/chat/completions"),
            ("/v1/chat/completions", Protocol::Chat, "/v1/chat/completions"),
            ("/v1?api-version=1", Protocol::Responses, "/v1/responses?api-version=1"),
            ("", Protocol::Messages, "/v1/messages"),
            ("/claude/v1/", Protocol::Messages, "/claude/v1/messages"),
            ("/", Protocol::Gemini, "/v1beta/models/m:streamGenerateContent?alt=sse"),
            ("/v1", Protocol::Gemini, "/v1/models/m:streamGenerateContent?alt=sse"),
        ] {
            let base_url = Some(format!("http://localhost{base}"));
            let settings = ModelSettings { model: "openai/m".into(), base_url, ..ModelSettings::default() };
            let url = Address::of(&settings, &|_| None).ok().unwrap().url(protocol, false);
            assert_eq!(url.as_str(), format!("http://localhost{path}"));
        }
    }
}
