# Peer traffic, which shows in the aperture's counters on some links and in the link's own on others.
l2_peer: lts__t_sectors_srcunit_tex_aperture_peer.sum
l2_peer_hits: lts__t_sectors_srcunit_tex_aperture_peer_lookup_hit.sum
l2_peer_misses: lts__t_sectors_srcunit_tex_aperture_peer_lookup_miss.sum
l2_peer_any_src: lts__t_sectors_aperture_peer.sum
nvlink_rx_bytes: nvlrx__bytes_data_user.sum
nvlink_tx_bytes: nvltx__bytes_data_user.sum
pcie_read_bytes: pcie__read_bytes.sum
pcie_write_bytes: pcie__write_bytes.sum
