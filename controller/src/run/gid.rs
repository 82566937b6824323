//! A RoCE port's GID index can move while a run lasts, so each end asks again just before its launch.

use serde_json::json;

use super::command::End;
use crate::link::Link;
use crate::template::Value;

/// The end's `nic` as it is now, if it has a GID. A host that does not answer is left to the launch, which will find it lost.
pub async fn current_nic(end: &End<'_>, link: &Link) -> Option<(String, Value)> {
    let (name, mut nic) =
        end.unit.binding.values(end.site.facts.as_ref()?).into_iter().find(|(name, _)| *name == "nic")?;
    nic["gid_index"].as_u64()?;
    let gid = link.find_gid(nic["name"].as_str()?, nic["port"].as_u64()? as u32).await.ok()?;
    (nic["gid_index"], nic["gid"]) = (json!(gid.index?), json!(gid.address));
    Some((name.to_owned(), Value::from_serialize(nic)))
}
