// The part of Node's Buffer that deals with text.

class NodeBuffer extends Uint8Array {
  static from(value, encoding, length) {
    if (typeof value === "string") return new NodeBuffer(root.decodeText(value, encoding).toJSON());
    if (value instanceof ArrayBuffer) return new NodeBuffer(value, encoding, length);
    if (value === null || typeof value !== "object") {
      throw new TypeError("The first argument must be a string, an array or an ArrayBuffer");
    }
    return new NodeBuffer(handles.has(value) ? value.toJSON() : value);
  }

  static alloc(size, fill = 0, encoding = "utf8") {
    const buffer = new NodeBuffer(size);
    if (typeof fill !== "string") return buffer.fill(fill);
    const pattern = NodeBuffer.from(fill, encoding);
    return buffer.map((_, index) => pattern[index % pattern.length]);
  }

  static concat(parts, length) {
    const joined = parts.flatMap((part) => [...part]);
    joined.length = length ?? joined.length;
    return new NodeBuffer(joined);
  }

  equals(other) {
    return this.length === other.length && this.every((byte, index) => byte === other[index]);
  }

  toString(encoding, start, end) {
    return root.encodeText(this.subarray(start, end), encoding);
  }

  write(text, offset = 0, length = this.length - offset, encoding = "utf8") {
    const bytes = NodeBuffer.from(text, encoding).subarray(0, Math.min(length, this.length - offset));
    this.set(bytes, offset);
    return bytes.length;
  }
}

// readUInt16BE, writeDoubleLE and their kin, over DataView.
for (const type of "Int8 UInt8 Int16 UInt16 Int32 UInt32 BigInt64 BigUInt64 Float Double".split(" ")) {
  const viewType = { Float: "Float32", Double: "Float64" }[type] ?? type.replace("UI", "Ui");
  const size = viewType.match(/\d+/) / 8;
  const view = (buffer) => new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
  for (const order of size === 1 ? [""] : ["BE", "LE"]) {
    for (const name of [type + order, type.replace("UI", "Ui") + order]) {
      NodeBuffer.prototype["read" + name] = function (offset = 0) {
        return view(this)["get" + viewType](offset, order === "LE");
      };
      NodeBuffer.prototype["write" + name] = function (value, offset = 0) {
        view(this)["set" + viewType](offset, value, order === "LE");
        return offset + size;
      };
    }
  }
}
