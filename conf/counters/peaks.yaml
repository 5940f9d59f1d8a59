# Duration, rates and "% of peak". With these, each kernel is counted as a range of its own.
duration_ns: gpu__time_duration.sum
dram_pct_peak: dram__bytes.sum.pct_of_peak_sustained_elapsed
dram_bytes_per_s: dram__bytes.sum.per_second
l2_pct_peak: lts__t_sectors.sum.pct_of_peak_sustained_elapsed
l2_sectors_per_s: lts__t_sectors.sum.per_second
l2_hit_rate_all: lts__t_sector_hit_rate.pct
