// The formats of a matrix. Each gives exact float32 values, so the format never changes a product's bits.
//
//   row(matrix, r)                   finds a row
//   at(row, col)                     reads one value, with any alignment
//   load(row, col)                   reads the 8 columns from a multiple of 8, as they are stored
//   decode(out, octet, row, col)     widens them; a Row takes the columns of one strand, in ascending order
//   rewind(row)                      readies a Row for another strand

struct StoredMatrix {
    DEVICE const uchar* data;
    // MXFP4's scales, or Packed's headers.
    DEVICE const uchar* extra;
    uint rows;
    // For Packed, the bytes of a band of four rows.
    uint row_bytes;
};

// A chunk is 16 columns, and every 32nd chunk belongs to the same strand: see product.h.
enum { CHUNK = 16, STRANDS = 32 };

INLINE void spread(LOCAL float* out, float4 four) {
    out[0] = four.x;
    out[1] = four.y;
    out[2] = four.z;
    out[3] = four.w;
}

INLINE float low_bf16(uint word) { return bits_to_float(word << 16); }

INLINE float high_bf16(uint word) { return bits_to_float(word & 0xffff0000u); }

struct F32 {
    typedef DEVICE const float* Row;
    struct Octet {
        float4 first;
        float4 second;
    };

    static INLINE Row row(CONSTANT StoredMatrix& w, uint r) { return (Row)(w.data + ulong(r) * w.row_bytes); }
    static INLINE void rewind(Row) {}
    static INLINE float at(Row row, uint col) { return row[col]; }
    static INLINE Octet load(Row row, uint col) {
        Octet octet = {load_float4(row + col), load_float4(row + col + 4)};
        return octet;
    }
    static INLINE void decode(LOCAL float* out, Octet octet, Row, uint) {
        spread(out, octet.first);
        spread(out + 4, octet.second);
    }
};

struct BF16 {
    typedef DEVICE const uchar* Row;
    typedef uint4 Octet;

    static INLINE Row row(CONSTANT StoredMatrix& w, uint r) { return w.data + ulong(r) * w.row_bytes; }
    static INLINE void rewind(Row) {}
    static INLINE float at(Row row, uint col) { return low_bf16(((DEVICE const ushort*)row)[col]); }
    static INLINE Octet load(Row row, uint col) { return load_uint4(row + 2 * col); }
    static INLINE void decode(LOCAL float* out, Octet octet, Row, uint) {
        uint words[4] = {octet.x, octet.y, octet.z, octet.w};
        UNROLL for (uint i = 0; i < 4; i++) {
            out[2 * i] = low_bf16(words[i]);
            out[2 * i + 1] = high_bf16(words[i]);
        }
    }
};

// A nibble's sign and magnitude, moved to a float16's sign and lowest exponent bits, are its value times 2⁻¹⁴.
struct MXFP4 {
    struct Row {
        DEVICE const uchar* nibbles;
        DEVICE const uchar* scales;
    };
    struct Octet {
        uint nibbles;
        uint scale;
    };

    static INLINE Row row(CONSTANT StoredMatrix& w, uint r) {
        Row row = {w.data + ulong(r) * w.row_bytes, w.extra + ulong(r) * (w.row_bytes / 16)};
        return row;
    }
    static INLINE void rewind(Row) {}
    // Byte 0 is 2⁻¹²⁷, a denormal, and byte 255 is NaN: both have the mantissa's top bit set.
    static INLINE float scale(uint stored) { return bits_to_float(stored << 23 | (stored - 1 > 253 ? 1u << 22 : 0u)); }
    // The low nibble of each byte, as the top byte of a float16.
    static INLINE uint top_bytes(uint nibbles) { return (nibbles & 0x07070707u) << 1 | (nibbles & 0x08080808u) << 4; }

    static INLINE float at(Row row, uint col) {
        return scaled_halves(top_bytes(uint(row.nibbles[col / 2]) >> (col % 2 * 4)) << 8).x * scale(row.scales[col / 32]);
    }
    static INLINE Octet load(Row row, uint col) {
        Octet octet = {load_uint(row.nibbles + col / 2), row.scales[col / 32]};
        return octet;
    }
    static INLINE void decode(LOCAL float* out, Octet octet, Row, uint) {
        float factor = scale(octet.scale);
        UNROLL for (uint nibble = 0; nibble < 2; nibble++) {
            uint bytes = top_bytes(octet.nibbles >> (4 * nibble));
            float2 even = scaled_halves(bytes << 8 & 0xff00ff00u), odd = scaled_halves(bytes & 0xff00ff00u);
            out[nibble] = even.x * factor;
            out[nibble + 2] = odd.x * factor;
            out[nibble + 4] = even.y * factor;
            out[nibble + 6] = odd.y * factor;
        }
    }
};

// The layout is that of the Go package compute/packed.
struct Packed {
    enum { BAND_ROWS = 4, BLOCK_COLS = 32, PLANE = 64, BLOCK_BYTES = 3 * PLANE, END_OF_BAND = 0xffff };
    // The bits in which exceptions agree if they are in one row and strand, and if they are in one octet.
    enum : uint { SAME_STRAND = (STRANDS * CHUNK / BLOCK_COLS - 1) << 16 | 0x6800, SAME_OCTET = 0xffff7800u };

    struct Row {
        DEVICE const uchar* band;
        DEVICE const uint* exceptions;
        // No exception before `cursor`, and none in a block before `next_block`, is left in this row and strand.
        uint cursor;
        uint next_block;
        // The row's base exponent in every byte, and the position of its first column in a block.
        uint bases;
        uint position;
    };
    struct Octet {
        uint2 low;
        uint2 codes;
    };

    static INLINE Row row(CONSTANT StoredMatrix& w, uint r) {
        DEVICE const uint* headers = (DEVICE const uint*)w.extra;
        uint band = r / BAND_ROWS, in_band = r % BAND_ROWS;
        Row row = {
            w.data + ulong(band) * w.row_bytes, headers + w.rows / BAND_ROWS * 2 + headers[2 * band + 1], 0, 0,
            (headers[2 * band] >> (8 * in_band) & 0xff) * 0x01010101u, in_band / 2 * PLANE + in_band % 2 * 8,
        };
        return row;
    }
    static INLINE void rewind(LOCAL Row& row) { row.cursor = row.next_block = 0; }
    // Where the octet of a band's first row lies in plane A.
    static INLINE DEVICE const uchar* octet_at(LOCAL const Row& row, uint col) { return row.band + (col / BLOCK_COLS * BLOCK_BYTES + col % BLOCK_COLS * 2); }

    static INLINE Octet load(LOCAL const Row& row, uint col) {
        Octet octet = {load_uint2(octet_at(row, col) + row.position), load_uint2(octet_at(row, col) + 2 * PLANE + row.position % PLANE)};
        return octet;
    }

    // Puts the exponents of an octet's exceptions in the place of their bases.
    static INLINE ulong with_exceptions(ulong bases, LOCAL Row& row, uint col) {
        uint block = col / BLOCK_COLS, wanted = block << 16 | (row.position + col % BLOCK_COLS * 2) << 8;
        uint entry = row.exceptions[row.cursor];
        while (entry >> 16 != END_OF_BAND && (entry >> 16 < block || ((entry ^ wanted) & SAME_STRAND) != 0)) entry = row.exceptions[++row.cursor];
        row.next_block = entry >> 16;
        for (uint i = row.cursor; entry >> 16 == block; entry = row.exceptions[++i]) {
            uint shift = (entry >> 8) % 8 * 8;
            if (((entry ^ wanted) & SAME_OCTET) == 0) bases = (bases & ~(ulong(0xff) << shift)) | ulong(entry & 0xff) << shift;
        }
        return bases;
    }
    static INLINE void decode_four(LOCAL float* out, uint low, uint codes, uint turn, uint bases) {
        uint high = ((codes << turn | codes >> ((32 - turn) % 32)) & 0x87878787u) + bases;
        uint even = (low & 0x00ff00ffu) | (high << 8 & 0xff00ff00u), odd = (low >> 8 & 0x00ff00ffu) | (high & 0xff00ff00u);
        out[0] = low_bf16(even);
        out[1] = low_bf16(odd);
        out[2] = high_bf16(even);
        out[3] = high_bf16(odd);
    }
    static INLINE void decode(LOCAL float* out, Octet octet, LOCAL Row& row, uint col) {
        ulong bases = ulong(row.bases) << 32 | row.bases;
        if (row.next_block <= col / BLOCK_COLS) bases = with_exceptions(bases, row, col);
        uint turn = row.position / PLANE * 4;
        decode_four(out, octet.low.x, octet.codes.x, turn, uint(bases));
        decode_four(out + 4, octet.low.y, octet.codes.y, turn, uint(bases >> 32));
    }

    static INLINE float at(LOCAL Row& row, uint col) {
        float values[8], value = 0.0f;
        decode(values, load(row, col / 8 * 8), row, col / 8 * 8);
        UNROLL for (uint i = 0; i < 8; i++) value = i == col % 8 ? values[i] : value;
        return value;
    }
};

// One chunk of four rows, the first of which is a multiple of four.
template <class Format>
struct Block {
    typename Format::Octet octets[2][4];
};

template <class Format>
INLINE void load_block(LOCAL Block<Format>& block, LOCAL const typename Format::Row* rows, uint col) {
    UNROLL for (uint r = 0; r < 4; r++) {
        UNROLL for (uint part = 0; part < 2; part++) block.octets[part][r] = Format::load(rows[r], col + part * 8);
    }
}

// The narrower formats need fewer loads than they have octets.
INLINE void load_block(LOCAL Block<MXFP4>& block, LOCAL const MXFP4::Row* rows, uint col) {
    UNROLL for (uint r = 0; r < 4; r++) {
        uint2 nibbles = load_uint2(rows[r].nibbles + col / 2);
        MXFP4::Octet first = {nibbles.x, rows[r].scales[col / 32]}, second = {nibbles.y, first.scale};
        block.octets[0][r] = first;
        block.octets[1][r] = second;
    }
}

INLINE void load_block(LOCAL Block<Packed>& block, LOCAL const Packed::Row* rows, uint col) {
    UNROLL for (uint part = 0; part < 2; part++) {
        DEVICE const uchar* first = Packed::octet_at(rows[0], col + part * 8);
        uint4 codes = load_uint4(first + 2 * Packed::PLANE);
        UNROLL for (uint plane = 0; plane < 2; plane++) {
            uint4 low = load_uint4(first + plane * Packed::PLANE);
            Packed::Octet even = {{low.x, low.y}, {codes.x, codes.y}}, odd = {{low.z, low.w}, {codes.z, codes.w}};
            block.octets[part][2 * plane] = even;
            block.octets[part][2 * plane + 1] = odd;
        }
    }
}
