//! The recipe of the Proxmox page.
