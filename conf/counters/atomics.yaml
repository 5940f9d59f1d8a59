# L2 sectors of atomics and reductions.
l2_atoms: lts__t_sectors_srcunit_tex_op_atom.sum
l2_reds: lts__t_sectors_srcunit_tex_op_red.sum
