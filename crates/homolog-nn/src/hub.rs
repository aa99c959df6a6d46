//! Weights by path, or by their name on the Hugging Face hub. The hub's own cache is shared.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::{Error, Result};

const FILE: &str = "model.safetensors";

/// The published weights that go by a short name: that name, their model on the hub, and their file.
const NAMED: [[&str; 3]; 6] = [
    ["aliked", "kornia/aliked", "aliked-n16.pth"],
    ["aliked-n16", "kornia/aliked", "aliked-n16.pth"],
    ["aliked-n16rot", "kornia/aliked", "aliked-n16rot.pth"],
    ["aliked-n32", "kornia/aliked", "aliked-n32.pth"],
    ["aliked-t16", "kornia/aliked", "aliked-t16.pth"],
    ["lightglue", "kornia/lightglue", "aliked_lightglue.pth"],
];

fn named(source: &Path) -> Option<[&'static str; 2]> {
    NAMED.iter().find(|entry| source.as_os_str() == entry[0]).map(|entry| [entry[1], entry[2]])
}

/// Whether it is the short name of published weights.
pub fn is_named(source: &Path) -> bool {
    named(source).is_some()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn cache() -> PathBuf {
    let user = || {
        variable("XDG_CACHE_HOME")
            .map_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from)
    };
    let home = || variable("HF_HOME").map_or_else(|| user().join("huggingface"), PathBuf::from);
    variable("HF_HUB_CACHE").map_or_else(|| home().join("hub"), PathBuf::from)
}

/// `owner/model`, unless it reads like the path of a file.
fn hub_name(source: &Path) -> Option<&str> {
    let word = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let (name, (owner, model)) =
        source.to_str().and_then(|name| Some((name, name.split_once('/')?)))?;
    let file_like = [".safetensors", ".checkpoint", ".pth", ".pt", ".bin"]
        .iter()
        .any(|ending| model.ends_with(ending));
    (word(owner) && word(model) && !file_like && !Path::new(owner).exists()).then_some(name)
}

/// The file that `source` stands for: itself, `model.safetensors` in that folder or in the hub's model `owner/name`,
/// or the published weights of that short name. Those of the hub are downloaded once.
pub fn resolve(source: &Path) -> Result<PathBuf> {
    let Some([name, file]) = named(source).or_else(|| Some([hub_name(source)?, FILE])) else {
        return Ok(if source.is_dir() { source.join(FILE) } else { source.into() });
    };
    let folder = cache().join(format!("models--{}", name.replace('/', "--")));
    let known = std::fs::read_to_string(folder.join("refs/main"))
        .map(|commit| folder.join("snapshots").join(commit.trim()).join(file));
    if let Some(path) = known.ok().filter(|path| path.is_file()) {
        return Ok(path);
    }
    let cure = format!(
        "check the name and the connection, or download {file} from the Hugging Face model {name} and give its path"
    );
    if variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
    {
        return Err(Error::content(
            source,
            None,
            "it is not in the cache, and HF_HUB_OFFLINE is set",
            cure,
        ));
    }
    download(name, file, &folder).map_err(|error| {
        Error::content(
            source,
            None,
            format!("there is no such file, and the hub did not give it ({error})"),
            cure,
        )
    })
}

fn download(name: &str, file: &str, folder: &Path) -> Result<PathBuf, Box<dyn std::error::Error>> {
    let patience = Some(Duration::from_secs(
        variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok()).unwrap_or(30),
    ));
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(patience)
        .timeout_recv_response(patience)
        .timeout_recv_body(Some(Duration::from_secs(3600)))
        .build()
        .new_agent();
    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let request = |request: ureq::RequestBuilder<_>| {
        variable("HF_TOKEN").into_iter().fold(request, |request, token| {
            request.header("authorization", format!("Bearer {token}"))
        })
    };
    let address = format!("{}/{name}/resolve/main/{file}", endpoint.trim_end_matches('/'));

    // The commit and the checksum come with the hub's own answer, before it redirects to the storage.
    let answer = request(agent.head(&address)).config().max_redirects(0).build().call()?;
    let digits = |field: &str, length: usize| {
        let value = answer.headers().get(field)?.to_str().ok()?.trim_matches('"');
        (value.len() == length && value.chars().all(|c| c.is_ascii_hexdigit()))
            .then(|| value.to_owned())
    };
    let commit =
        digits("x-repo-commit", 40).ok_or("it named no commit; the model may have been renamed")?;
    let checksum = digits("x-linked-etag", 64).or_else(|| digits("etag", 64));

    let mut body = request(agent.get(&address)).call()?.into_body().into_reader();
    let snapshot = folder.join("snapshots").join(&commit);
    [&snapshot, &folder.join("refs")].into_iter().try_for_each(std::fs::create_dir_all)?;
    homolog_io::replace_atomically(&snapshot.join(file), |draft| {
        let (mut file, mut hasher, mut buffer) =
            (std::fs::File::create(draft)?, Sha256::new(), vec![0; 1 << 16]);
        while let count @ 1.. = body.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            file.write_all(&buffer[..count])?;
        }
        let found = hex(&hasher.finalize());
        if checksum.is_some_and(|checksum| checksum != found) {
            Err(std::io::Error::other("the download has the wrong checksum"))
        } else {
            Ok(())
        }
    })?;
    homolog_io::write_atomically(&folder.join("refs/main"), commit.as_bytes())?;
    Ok(snapshot.join(file))
}
