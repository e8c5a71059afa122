package example;

import com.google.protobuf.ByteString;
import flotilla.v1.Position;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Keys in memory, with the cursor that they stand for. The two only ever change together. */
final class Copy {
  private final Map<ByteString, ByteString> values = new HashMap<>();
  private final Map<Long, ByteString> cursor = new HashMap<>();
  private long freshUntilNanos = System.nanoTime();

  synchronized void apply(Map<ByteString, Optional<ByteString>> changes, Position position) {
    changes.forEach((key, value) -> values.compute(key, (same, old) -> value.orElse(null)));
    position.getReplacesList().forEach(cursor::remove);
    cursor.put(position.getPart(), position.getValue());
  }

  synchronized void trustFor(Duration time) {
    freshUntilNanos = System.nanoTime() + time.toNanos();
  }

  synchronized boolean isFresh() {
    return freshUntilNanos - System.nanoTime() > 0;
  }

  synchronized Optional<ByteString> get(ByteString key) {
    return Optional.ofNullable(values.get(key));
  }

  synchronized List<ByteString> getCursor() {
    return List.copyOf(cursor.values());
  }
}
