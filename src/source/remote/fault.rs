//! A store's errors in plain words. Its own quote the request and the answer, secrets and all.

use std::error::Error;
use std::iter::successors;
use std::path::Path;
use std::{fmt, io};

use datafusion::common::DataFusionError;

use super::hide_secrets;

type Cause<'a> = &'a (dyn Error + 'static);

const REFUSED: &str = "access was refused";

/// A store has failed, whatever is in its files.
#[derive(Debug)]
pub struct Outage(String);

impl Outage {
    pub fn at(url: &Path, error: &object_store::Error) -> DataFusionError {
        let text = format!("{}: {}", hide_secrets(&url.to_string_lossy()), storage_fault(error).unwrap_or_default());
        DataFusionError::External(Box::new(Self(text)))
    }

    pub fn behind(error: &DataFusionError) -> Option<&Self> {
        causes(error).find_map(|cause| cause.downcast_ref())
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Outage {}

pub fn is_refusal(error: &DataFusionError) -> bool {
    Outage::behind(error).is_some_and(|outage| outage.0.contains(REFUSED))
}

/// What went wrong with a store, if that is behind `error`.
pub fn storage_fault(error: Cause) -> Option<String> {
    let fault = causes(error).find_map(|cause| cause.downcast_ref::<object_store::Error>())?;
    let (text, deepest) = (fault.to_string(), causes(fault).last()?);
    let between = |start: &str, end: &str| Some(text.split_once(start)?.1.split_once(end)?.0);
    let status = between("status code: ", ":");
    let answer = between("<Code>", "<").or(status).unwrap_or_default();
    Some(match (fault, status.and_then(|status| status.get(..3))) {
        (object_store::Error::Generic { store: "LocalFileSystem", .. }, _) => deepest.to_string(),
        _ if ["/api/token", "/meta-data/", "/computeMetadata/", "/metadata/identity"]
            .iter()
            .any(|path| text.contains(path)) =>
        {
            "no credentials were found; set the cloud's usual environment variables".into()
        }
        _ if ["redirect without LOCATION", "PermanentRedirect", "AuthorizationHeaderMalformed"]
            .iter()
            .any(|sign| text.contains(sign)) =>
        {
            "the bucket is in another region; name that in AWS_REGION".into()
        }
        (object_store::Error::NotFound { .. }, _) | (_, Some("404")) => {
            "no such file, folder or bucket; check the path".into()
        }
        (_, Some("401" | "403")) => {
            format!("{REFUSED} ({answer}); check the credentials, and what they allow")
        }
        (_, Some("416")) => "the file is empty, or was cut short while it was read".into(),
        (_, Some(_)) => format!("the server answered {answer}; check the path, or try again"),
        _ => format!("the connection failed ({deepest}); check the network and the endpoint, and try again"),
    })
}

fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    // An I/O error's `source` skips the error that it wraps.
    successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as Cause),
        None => error.source(),
    })
}
