/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What the stand-in for libmlx5 needs of mlx5_ifc.h, whose names clash with rdma-core's. */
#pragma once

#include <stddef.h>

struct field {
	size_t first, bits;
};

extern const struct field match_ethertype, match_destination;
extern const struct field action_type, action_field, action_offset, action_length, action_data;
extern const size_t match_bytes, outer_bytes, action_bytes;
extern const unsigned int outer_headers, type_set, field_ethertype;
