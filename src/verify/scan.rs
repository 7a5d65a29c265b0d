//! Answers the judge's request for a scan, with the files that a verdict names.

use std::{os::unix::fs::MetadataExt, path::Path};

use super::{Host, Verifier};
use crate::{
    judge::{FileIdentity, ScanRequest, ScanResult},
    tools,
    workspace::changed_at,
};

/// The most that is read for one verdict.
const MAX_PROOF_BYTES: usize = 32 << 20;

impl Verifier {
    /// The scan comes last, so that it reports any write to the files that were read.
    pub(super) async fn scan<H: Host>(&self, host: &mut H, request: ScanRequest) -> Result<ScanResult, H::Error> {
        let Some(shell) = self.workspace.as_ref().map(|workspace| workspace.shell.clone()) else {
            return Ok(ScanResult::default());
        };
        let ScanRequest { delay, may_reuse, identify, read } = request;
        let read_files = async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let (mut result, mut bytes_left) = (ScanResult::default(), MAX_PROOF_BYTES);
            for file in read {
                let content = tools::read_for_proof(shell.clone(), file.to_string_lossy().into(), bytes_left).await;
                bytes_left = bytes_left.saturating_sub(content.as_ref().map_or(0, String::len));
                result.contents.insert(file, content.map_err(|error| error.to_string()));
            }
            if !identify.is_empty() {
                let identities = identify
                    .into_iter()
                    .filter_map(move |file| identify_file(&shell.workspace.join(&file)).map(|it| (file, it)));
                result.identities = tokio::task::spawn_blocking(|| identities.collect()).await.unwrap_or_default();
            }
            result
        };
        let result = host.watch(read_files).await?;
        let scan = host.scan(may_reuse).await?;
        Ok(ScanResult {
            at: scan.at,
            changes: scan.changes,
            touched: scan.touched,
            violations: scan.violations,
            ..result
        })
    }
}

pub(crate) fn identify_file(path: &Path) -> Option<FileIdentity> {
    // The link may have been pointed at another file.
    let (link, target) = (path.symlink_metadata().ok()?, path.metadata().ok()?);
    Some(FileIdentity { changed_at: changed_at(&link).max(changed_at(&target)), inode: target.ino() })
}
