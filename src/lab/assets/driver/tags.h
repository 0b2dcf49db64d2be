/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * How the stand-in for libmlx5 gives the card a rule: it opens the device and writes one of these.
 * A second write removes the rule. So does closing the file, as when a process ends.
 */
#pragma once

#include <linux/types.h>

#define TAGS_DEVICE "labnic-tags"

struct tag_rule {
	__s32 ifindex;
	__be32 destination;
	__be16 ethertype;
};
