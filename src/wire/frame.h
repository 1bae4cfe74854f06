/* The frame format that control, nodes, gateways and guest agents all speak.
 *
 *   0      1         2        4          8          12
 *   | type | channel | 0xA17C | stream id | argument | length | payload...     (little-endian)
 *
 * docs/protocol.md describes the conversation. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define WIRE_VERSION 1
#define FRAME_HEADER_SIZE 16
#define FRAME_PAYLOAD_MAX (512 * KIB)

typedef enum FrameType {
    FRAME_OPEN = 1, /* starts a stream; JSON with "op" */
    FRAME_MESSAGE,  /* JSON */
    FRAME_DATA,     /* bytes; channel and argument mean what the op says */
    FRAME_CREDIT,   /* the sender may send `argument` more */
    FRAME_END,      /* no more frames in this direction */
    FRAME_CLOSE,    /* the sender has forgotten the stream; with a payload, a JSON error */
} FrameType;

typedef struct FrameHeader {
    uint8_t type;
    uint8_t channel;
    uint32_t stream;
    uint32_t argument;
    uint32_t length;
} FrameHeader;

void frame_header_encode(const FrameHeader *header, uint8_t bytes[FRAME_HEADER_SIZE]);
/* -EPROTO for anything that is not a well-formed header. */
int frame_header_decode(const uint8_t bytes[FRAME_HEADER_SIZE], FrameHeader *ret, Error *error);
