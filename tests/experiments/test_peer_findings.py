"""All rows here are synthetic: they model what a link might show, and none was measured."""

from synthetic import KIB, MIB, by_rule, only, record_of, row

from orchestrator.findings.summary import findings_of

APERTURE = "lts__t_sectors_srcunit_tex_aperture_peer.sum"
APERTURE_HITS = "lts__t_sectors_srcunit_tex_aperture_peer_lookup_hit.sum"
NVLINK = "nvlrx__bytes_data_user.sum"
LOOPS = 8


def synthetic_link(link, seen_by, own_l2=False, owner_l2=True, l1=True):
    """`seen_by` gives each counter's count for one byte of traffic."""
    site = {"aperture": "peer", "link": link, "peer_gpu": 1, "topology": "nvlink" if "NV" in link else "pcie"}
    rows = []
    for size in (64 * KIB, 4 * MIB, 160 * MIB):
        fits = size < 160 * MIB
        counts = {name: share * size * LOOPS for name, share in seen_by.items()}
        if own_l2 and fits:
            counts[APERTURE_HITS] = counts[APERTURE]
        gbps, cycles = (5000, 200) if own_l2 and fits else (300, 800 if owner_l2 and fits else 1000)
        in_l1 = {"gbps": 20_000, "l1_hit_pct": 87.5} if l1 and fits else {"gbps": gbps, "l1_hit_pct": 0}
        rows += [
            row("read", size, gbps=gbps, loops=LOOPS, l1_hit_pct=0, **site, **counts),
            row("read", size, load="ca", loops=LOOPS, **in_l1, **site),
            row("write", size, gbps=300, loops=LOOPS, **site, **counts),
            row("chase", size, cycles=cycles, load="cg", **site),
        ]
    return rows


def asked(rows):
    return record_of(rows, "peer_caching")


def test_each_kind_of_link_gets_its_own_answer():
    nvlink = synthetic_link("NV18", {APERTURE: 0, NVLINK: 1})
    pcie = synthetic_link("PIX", {APERTURE: 1 / 32, APERTURE_HITS: 0, NVLINK: 0})
    summaries = [finding.summary for finding in findings_of(asked(nvlink + pcie))]
    for link, verdict in zip(("NV18", "PIX"), summaries, strict=False):
        assert verdict.startswith(f"{link}: Peer data is cached in the reader's L1 (88% hits) and not in its L2")
        assert "points to the owner's L2" in verdict
        assert len(verdict) <= 165
    assert "NV18: Peer reads show in nvlink_rx_bytes (100%), and not in l2_peer (0%)." in summaries
    assert "PIX: Peer writes show in l2_peer (100%), and not in nvlink_rx_bytes (0%)." in summaries


def test_zeros_are_not_read_as_no_traffic():
    finding = by_rule(asked(synthetic_link("NV4", {APERTURE: 0})))["peer-counters-reads"]
    assert finding.level == "inconclusive"
    assert "300 GB/s" in finding.summary
    assert NVLINK in finding.detail


def test_the_readers_own_l2_is_not_mistaken_for_the_owners():
    verdict = findings_of(asked(synthetic_link("PIX", {APERTURE: 1 / 32}, own_l2=True)))[0]
    assert "and in its L2" in verdict.summary
    assert "owner" not in verdict.summary


def test_flat_latency_and_no_hits_show_no_cache():
    summary = findings_of(asked(synthetic_link("SYS", {}, owner_l2=False, l1=False)))[0].summary
    assert "not cached in the reader's L1" in summary
    assert "the owner's L2 does not show" in summary


def test_without_a_chase_the_owners_l2_stays_open():
    verdict = findings_of(only(asked(synthetic_link("NV18", {NVLINK: 1})), "workload != 'chase'"))[0]
    assert "owner" not in verdict.summary
    assert "owner's L2" in verdict.fix


def test_blackwells_spelling_is_read():
    found = by_rule(asked(synthetic_link("PIX", {f"sys{APERTURE}": 1 / 32})))
    assert "show in l2_peer (100%)" in found["peer-counters-reads"].summary


def test_too_few_points_or_no_real_link_settle_nothing():
    large_only = only(asked(synthetic_link("NV18", {NVLINK: 1})), "footprint > 1e8")
    for record in (large_only, asked(synthetic_link("X", {NVLINK: 0}))):
        assert findings_of(record)[0].level == "inconclusive"
