import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.sql.Date;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.LocalDate;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HRegionLocation;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hbase.thirdparty.com.google.gson.GsonBuilder;

/** HBase's own client, which answers each line of JSON with one. See bench/hbase_client.py. */
public class Client {
    static final HexFormat HEX = HexFormat.of();
    static final byte[] FAMILY = Bytes.toBytes("f");

    static class Request {
        String action, namespace, table;
        // Row keys are in hex.
        String key;
        List<String> keys;
        List<String> families, values;
        // The first is the row key.
        List<Column> columns;
        List<List<String>> rows;
        int count;
    }

    /** A cell's place and encoding. Values come and go as Java spells them, and bytes as hex. */
    static class Column {
        String family, qualifier, type;
        boolean text;

        byte[] encode(String value) {
            if (text && !type.equals("bytes")) {
                return Bytes.toBytes(parse(value).toString());
            }
            return switch (type) {
                case "boolean" -> Bytes.toBytes(Boolean.parseBoolean(value));
                case "byte" -> new byte[] {Byte.parseByte(value)};
                case "short" -> Bytes.toBytes(Short.parseShort(value));
                case "int" -> Bytes.toBytes(Integer.parseInt(value));
                case "long" -> Bytes.toBytes(Long.parseLong(value));
                case "float" -> Bytes.toBytes(Float.parseFloat(value));
                case "double" -> Bytes.toBytes(Double.parseDouble(value));
                case "decimal" -> Bytes.toBytes(new BigDecimal(value));
                case "string" -> Bytes.toBytes(value);
                case "bytes" -> HEX.parseHex(value);
                case "date" -> Bytes.toBytes((int) LocalDate.parse(value).toEpochDay());
                case "time" -> Bytes.toBytes((int) (LocalTime.parse(value).toNanoOfDay() / 1e6));
                case "timestamp" -> Bytes.toBytes(Timestamp.valueOf(value).getTime());
                default -> throw new IllegalArgumentException(type);
            };
        }

        String decode(byte[] bytes) {
            if (text && !type.equals("bytes")) {
                return parse(Bytes.toString(bytes)).toString();
            }
            Object value = switch (type) {
                case "boolean" -> Bytes.toBoolean(bytes);
                case "byte" -> bytes[0];
                case "short" -> Bytes.toShort(bytes);
                case "int" -> Bytes.toInt(bytes);
                case "long" -> Bytes.toLong(bytes);
                case "float" -> Bytes.toFloat(bytes);
                case "double" -> Bytes.toDouble(bytes);
                case "decimal" -> Bytes.toBigDecimal(bytes);
                case "string" -> Bytes.toString(bytes);
                case "bytes" -> HEX.formatHex(bytes);
                case "date" -> LocalDate.ofEpochDay(Bytes.toInt(bytes));
                case "time" -> LocalTime.ofNanoOfDay(Bytes.toInt(bytes) * 1_000_000L);
                case "timestamp" -> new Timestamp(Bytes.toLong(bytes));
                default -> throw new IllegalArgumentException(type);
            };
            return value.toString();
        }

        Object parse(String value) {
            return switch (type) {
                case "boolean" -> Boolean.valueOf(value);
                case "byte" -> Byte.valueOf(value);
                case "short" -> Short.valueOf(value);
                case "int" -> Integer.valueOf(value);
                case "long" -> Long.valueOf(value);
                case "float" -> Float.valueOf(value);
                case "double" -> Double.valueOf(value);
                case "decimal" -> new BigDecimal(value);
                case "string" -> value;
                case "date" -> Date.valueOf(value);
                case "time" -> Time.valueOf(value);
                case "timestamp" -> Timestamp.valueOf(value);
                default -> throw new IllegalArgumentException(type);
            };
        }
    }

    static Connection connection;
    static Admin admin;

    public static void main(String[] arguments) throws Exception {
        var settings = HBaseConfiguration.create();
        settings.set("hbase.zookeeper.quorum", "127.0.0.1");
        settings.set("hbase.zookeeper.property.clientPort", arguments[0]);
        // It also sets how often the end of a change to a table is asked for.
        settings.set("hbase.client.pause", "20");
        settings.set("hbase.client.retries.number", "40");
        connection = ConnectionFactory.createConnection(settings);
        admin = connection.getAdmin();
        var json = new GsonBuilder().serializeNulls().create();
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            try {
                Object answer = answer(json.fromJson(line, Request.class));
                out.println(json.toJson(Arrays.asList(true, answer)));
            } catch (Exception failure) {
                out.println(json.toJson(List.of(false, failure.toString())));
            }
        }
        System.exit(0);
    }

    static Object answer(Request request) throws Exception {
        var table = request.table == null ? null : TableName.valueOf(request.table);
        switch (request.action) {
            case "namespaces":
                return Stream.of(admin.listNamespaceDescriptors()).map(it -> it.getName()).toList();
            case "encode":
                var column = request.columns.get(0);
                return request.values.stream().map(column::encode).map(HEX::formatHex).toList();
            case "exists":
                return admin.tableExists(table);
            case "families":
                var names = admin.getDescriptor(table).getColumnFamilyNames();
                return names.stream().map(Bytes::toString).sorted().toList();
            case "regions":
                return regions(table);
            case "scan":
                return scan(table, request.columns);
            case "cells":
                return cells(table);
            case "sum":
                return sum(table, request.count);
            default:
                change(table, request);
                return null;
        }
    }

    static void change(TableName table, Request request) throws Exception {
        switch (request.action) {
            case "create_namespace" ->
                admin.createNamespace(NamespaceDescriptor.create(request.namespace).build());
            case "drop_namespace" -> {
                inParallel(Stream.of(admin.listTableNamesByNamespace(request.namespace))
                        .<Callable<Void>>map(it -> () -> drop(it)).toList(), 8);
                admin.deleteNamespace(request.namespace);
            }
            case "create" -> {
                var descriptor = TableDescriptorBuilder.newBuilder(table);
                for (var family : request.families) {
                    descriptor.setColumnFamily(ColumnFamilyDescriptorBuilder.of(family));
                }
                var splits = request.keys.stream().map(HEX::parseHex).toArray(byte[][]::new);
                if (splits.length == 0) {
                    admin.createTable(descriptor.build());
                } else {
                    admin.createTable(descriptor.build(), splits);
                }
            }
            case "disable" -> admin.disableTable(table);
            case "drop" -> drop(table);
            case "put" -> put(table, request.columns, request.rows);
            case "load" -> load(table, request.count);
            case "flush" -> admin.flush(table);
            case "move" -> {
                var from = locate(table, request.key);
                var to = admin.getRegionServers().stream()
                        .filter(it -> !it.equals(from.getServerName())).findAny().orElseThrow();
                admin.move(from.getRegion().getEncodedNameAsBytes(), to);
            }
            case "split" -> {
                var region = locate(table, request.key).getRegion().getRegionName();
                admin.splitRegionAsync(region, HEX.parseHex(request.key)).get();
            }
            default -> throw new IllegalArgumentException(request.action);
        }
    }

    static Void drop(TableName table) throws IOException {
        if (admin.isTableEnabled(table)) {
            admin.disableTable(table);
        }
        admin.deleteTable(table);
        return null;
    }

    static HRegionLocation locate(TableName table, String key) throws IOException {
        return connection.getRegionLocator(table).getRegionLocation(HEX.parseHex(key), true);
    }

    /** Those that are open, as their servers report them now. */
    static List<Map<String, Object>> regions(TableName table) throws IOException {
        var regions = new ArrayList<Map<String, Object>>();
        for (ServerName server : admin.getRegionServers()) {
            for (var metrics : admin.getRegionMetrics(server, table)) {
                var start = RegionInfo.getStartKey(metrics.getRegionName());
                regions.add(Map.of("start", HEX.formatHex(start), "port", server.getPort(),
                        "reads", metrics.getReadRequestCount()));
            }
        }
        regions.sort(Comparator.comparing(it -> (String) it.get("start")));
        return regions;
    }

    static void put(TableName table, List<Column> columns, List<List<String>> rows)
            throws IOException {
        try (var mutator = connection.getBufferedMutator(table)) {
            for (var row : rows) {
                var put = new Put(columns.get(0).encode(row.get(0)));
                for (int i = 1; i < columns.size(); i++) {
                    var column = columns.get(i);
                    if (row.get(i) != null) {
                        put.addColumn(Bytes.toBytes(column.family), Bytes.toBytes(column.qualifier),
                                column.encode(row.get(i)));
                    }
                }
                mutator.mutate(put);
            }
        }
    }

    static List<List<String>> scan(TableName table, List<Column> columns) throws IOException {
        var rows = new ArrayList<List<String>>();
        try (var scanner = connection.getTable(table).getScanner(new Scan())) {
            for (Result result : scanner) {
                var row = new ArrayList<>(List.of(columns.get(0).decode(result.getRow())));
                for (var column : columns.subList(1, columns.size())) {
                    var value = result.getValue(
                            Bytes.toBytes(column.family), Bytes.toBytes(column.qualifier));
                    row.add(value == null ? null : column.decode(value));
                }
                rows.add(row);
            }
        }
        return rows;
    }

    static List<List<String>> cells(TableName table) throws IOException {
        var cells = new ArrayList<List<String>>();
        try (var scanner = connection.getTable(table).getScanner(new Scan())) {
            for (Result result : scanner) {
                for (Cell cell : result.rawCells()) {
                    var place = Bytes.toString(CellUtil.cloneFamily(cell)) + ":"
                            + Bytes.toString(CellUtil.cloneQualifier(cell));
                    var value = HEX.formatHex(CellUtil.cloneValue(cell));
                    cells.add(List.of(HEX.formatHex(result.getRow()), place, value));
                }
            }
        }
        return cells;
    }

    /** The benchmark's rows. bench/hbase.py has their mapping, and computes their sums. */
    static void load(TableName table, int count) throws IOException {
        try (var mutator = connection.getBufferedMutator(table)) {
            for (long id = 0; id < count; id++) {
                mutator.mutate(new Put(Bytes.toBytes(id))
                        .addColumn(FAMILY, Bytes.toBytes("amount"), Bytes.toBytes(id * 7919))
                        .addColumn(FAMILY, Bytes.toBytes("name"), Bytes.toBytes("customer " + id))
                        .addColumn(FAMILY, Bytes.toBytes("paid"), Bytes.toBytes(id % 3 == 0))
                        .addColumn(FAMILY, Bytes.toBytes("price"), Bytes.toBytes(id % 1000 / 4.0))
                        .addColumn(FAMILY, Bytes.toBytes("units"), Bytes.toBytes((int) (id % 50))));
            }
        }
    }

    static long[] sum(TableName table, int threads) throws Exception {
        var parts = admin.getRegions(table).stream()
                .<Callable<long[]>>map(region -> () -> sum(table, region)).toList();
        var sums = new long[7];
        for (long[] part : inParallel(parts, threads)) {
            Arrays.setAll(sums, i -> sums[i] + part[i]);
        }
        return sums;
    }

    static long[] sum(TableName table, RegionInfo region) throws IOException {
        var scan = new Scan().withStartRow(region.getStartKey()).withStopRow(region.getEndKey());
        // Only the size of a response limits it, and a whole family is cheaper than named columns.
        scan.addFamily(FAMILY).setCaching(Integer.MAX_VALUE).setMaxResultSize(4 << 20);
        var sums = new long[7];
        try (var scanner = connection.getTable(table).getScanner(scan)) {
            for (Result result : scanner) {
                // In the order of their qualifiers, which spares a search and a copy for each.
                Cell[] cells = result.rawCells();
                Cell amount = cells[0], name = cells[1], paid = cells[2];
                Cell price = cells[3], units = cells[4];
                sums[0]++;
                sums[1] += Bytes.toLong(amount.getRowArray(), amount.getRowOffset());
                sums[2] += Bytes.toLong(amount.getValueArray(), amount.getValueOffset());
                sums[3] += Bytes.toString(name.getValueArray(), name.getValueOffset(),
                        name.getValueLength()).length();
                sums[4] += paid.getValueArray()[paid.getValueOffset()] == 0 ? 0 : 1;
                sums[5] += 4 * Bytes.toDouble(price.getValueArray(), price.getValueOffset());
                sums[6] += Bytes.toInt(units.getValueArray(), units.getValueOffset());
            }
        }
        return sums;
    }

    static <T> List<T> inParallel(List<Callable<T>> tasks, int threads) throws Exception {
        var pool = Executors.newFixedThreadPool(threads);
        try {
            var results = new ArrayList<T>();
            for (var task : pool.invokeAll(tasks)) {
                results.add(task.get());
            }
            return results;
        } finally {
            pool.shutdown();
        }
    }
}
