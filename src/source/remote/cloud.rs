//! Each cloud's store, set up from its usual environment variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::SpawnedReqwestConnector;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig, StaticCredentialProvider};
use tokio::runtime::Handle;
use url::Url;

const NO_KEYS: &str = "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for public data";

pub fn connect(url: &Url, threads: &Handle) -> Result<Arc<dyn ObjectStore>, String> {
    // By default a server that is down is tried for three minutes.
    let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(45), ..RetryConfig::default() };
    macro_rules! build {
        ($builder:expr) => {
            match $builder.with_retry(retry).with_http_connector(SpawnedReqwestConnector::new(threads.clone())).build()
            {
                Ok(store) => Ok(Arc::new(store)),
                Err(error) => Err(format!("{error}; check the cloud's environment variables")),
            }
        };
    }
    let bucket = url.host_str().unwrap_or_default();
    match url.scheme() {
        "s3" | "s3a" => build!(s3()?.with_bucket_name(bucket)),
        "gs" => build!(GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket)),
        "az" => build!(MicrosoftAzureBuilder::from_env().with_container_name(bucket)),
        "http" | "https" => {
            let options = ClientOptions::new().with_allow_http(url.scheme() == "http");
            build!(HttpBuilder::new().with_url(url.as_str()).with_client_options(options))
        }
        _ => Err("the URLs that can be read start with s3://, gs://, az:// or https://".into()),
    }
}

fn s3() -> Result<AmazonS3Builder, String> {
    use AmazonS3ConfigKey as Setting;
    let builder = AmazonS3Builder::from_env();
    let setting = |name: &Setting| builder.get_config_value(name);
    let is_on = |value: Option<String>| value.is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let keys = setting(&Setting::AccessKeyId).zip(setting(&Setting::SecretAccessKey));
    let keys = keys.or_else(|| is_on(setting(&Setting::SkipSignature)).then(Default::default));
    let Some(endpoint) = setting(&Setting::S3Endpoint).or_else(|| setting(&Setting::Endpoint)) else {
        let roles = [
            Setting::WebIdentityTokenFile,
            Setting::ContainerCredentialsRelativeUri,
            Setting::ContainerCredentialsFullUri,
        ];
        let has_source = keys.is_some() || roles.iter().any(|name| setting(name).is_some());
        return if has_source || !is_on(std::env::var("AWS_EC2_METADATA_DISABLED").ok()) {
            Ok(builder)
        } else {
            Err(NO_KEYS.into())
        };
    };
    // A role is for Amazon. Given its credentials outright, the store looks for none.
    let (key_id, secret_key) = keys.ok_or(NO_KEYS)?;
    let credentials =
        StaticCredentialProvider::new(AwsCredential { key_id, secret_key, token: setting(&Setting::Token) });
    let builder = builder.with_credentials(Arc::new(credentials));
    let is_plain = endpoint.starts_with("http://");
    Ok(if is_plain { builder.with_config(Setting::Client(ClientConfigKey::AllowHttp), "true") } else { builder })
}
