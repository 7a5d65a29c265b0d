//! Finds the TCP ports on which processes listen. Only Linux tells.

use std::{collections::HashSet, fs};

use nix::unistd::Pid;

const LISTEN_STATE: &str = "0A";

pub(super) fn find_listening_ports(processes: &[Pid]) -> Vec<u16> {
    let descriptors = processes.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    let read_inode = |descriptor: fs::DirEntry| {
        Some(descriptor.path().read_link().ok()?.to_str()?.strip_circumfix("socket:[", "]")?.to_owned())
    };
    let inodes: HashSet<_> = descriptors.filter_map(read_inode).collect();
    let parse_row = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, address, _, LISTEN_STATE, _, _, _, _, _, inode, ..] if inodes.contains(inode) => {
            u16::from_str_radix(address.rsplit_once(':')?.1, 16).ok()
        }
        _ => None,
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter(|_| !inodes.is_empty());
    tables.flat_map(fs::read_to_string).collect::<String>().lines().filter_map(parse_row).collect()
}
