import java.math.BigDecimal;
import java.sql.*;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.stream.Collectors;

/** Uses pgjdbc as a tool would, and prints what it saw: a label and values, separated by tabs. */
public class PostgresClient {
    public static void main(String[] arguments) throws Exception {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            metadata(connection);
            prepared(connection);
            changedTable(connection);
            writes(connection);
            fetchSize(connection);
            cancel(connection, arguments[1]);
        }
    }

    static void metadata(Connection connection) throws SQLException {
        ResultSet zone = connection.createStatement().executeQuery("SELECT current_timezone()");
        zone.next();
        print("session", connection.isValid(30), connection.getSchema(),
                connection.getTransactionIsolation(), zone.getString(1));
        DatabaseMetaData metadata = connection.getMetaData();
        printAll("schemas", metadata.getSchemas(), "TABLE_SCHEM");
        printAll("tables", metadata.getTables(null, "driver_", "%", new String[] {"TABLE"}),
                "TABLE_SCHEM", "TABLE_NAME", "TABLE_TYPE");
        printAll("columns", metadata.getColumns(null, "drivers", "sample", "%"), "ORDINAL_POSITION",
                "COLUMN_NAME", "DATA_TYPE", "COLUMN_SIZE", "DECIMAL_DIGITS", "REMARKS");
        printAll("types", metadata.getTypeInfo(), "TYPE_NAME", "DATA_TYPE");
        print("keys and functions",
                metadata.getPrimaryKeys(null, "drivers", "sample").next(),
                metadata.getImportedKeys(null, "drivers", "sample").next(),
                metadata.getIndexInfo(null, "drivers", "sample", false, false).next(),
                metadata.getBestRowIdentifier(null, "drivers", "sample", 0, true).next(),
                metadata.getFunctions(null, "drivers", "%").next(),
                metadata.getUDTs(null, "drivers", "%", null).next());
        var keywords = Arrays.asList(metadata.getSQLKeywords().split(","));
        print("keywords", keywords.contains("limit"), keywords.contains("select"));
    }

    static void prepared(Connection connection) throws SQLException {
        PreparedStatement unrun = connection.prepareStatement("SELECT price FROM sample WHERE id = ?");
        ResultSetMetaData result = unrun.getMetaData();
        print("described", unrun.getParameterMetaData().getParameterTypeName(1),
                result.getColumnName(1), result.getPrecision(1), result.getScale(1));

        PreparedStatement echo = connection.prepareStatement(
                "SELECT ?, ?, ?, ?, CAST(? AS date), CAST(? AS timestamp(6)), ?, ?, ?, ?, ?");
        for (int run = 0; run < 8; run++) {
            echo.setLong(1, -7);
            echo.setDouble(2, 1.5);
            echo.setBigDecimal(3, new BigDecimal("-12.30"));
            echo.setString(4, "it's");
            echo.setDate(5, Date.valueOf("2024-01-31"));
            echo.setTimestamp(6, Timestamp.valueOf(LocalDateTime.parse("2024-01-31T10:15:00.123456")));
            echo.setObject(7, OffsetDateTime.parse("2024-01-31T10:15+08:00"));
            echo.setBytes(8, new byte[] {0, -1});
            echo.setArray(9, connection.createArrayOf("int4", new Integer[] {1, null}));
            echo.setBoolean(10, true);
            echo.setNull(11, Types.INTEGER);
            ResultSet row = echo.executeQuery();
            row.next();
            print("prepared", row.getObject(1), row.getObject(2), row.getObject(3), row.getObject(4),
                    row.getObject(5), row.getObject(6), row.getObject(7, OffsetDateTime.class),
                    Arrays.toString(row.getBytes(8)),
                    Arrays.toString((Object[]) row.getArray(9).getArray()),
                    row.getObject(10), row.getObject(11));
        }
    }

    static void changedTable(Connection connection) throws SQLException {
        Statement statement = connection.createStatement();
        PreparedStatement read = connection.prepareStatement("SELECT x FROM changing");
        for (String value : new String[] {"1.5", "1.25"}) {
            statement.execute("CREATE TABLE changing AS SELECT " + value + " AS x");
            for (int run = 0; run < 6; run++) {
                printAll("changed table", read.executeQuery(), "x");
            }
            statement.execute("DROP TABLE changing");
        }
    }

    static void writes(Connection connection) throws SQLException {
        PreparedStatement insert = connection.prepareStatement("INSERT INTO written VALUES (?, ?)");
        for (int id = 1; id <= 2; id++) {
            insert.setInt(1, id);
            insert.setDate(2, Date.valueOf("2024-01-0" + id));
            insert.addBatch();
        }
        print("batch", Arrays.toString(insert.executeBatch()));

        connection.setAutoCommit(false);
        Statement statement = connection.createStatement();
        Savepoint savepoint = connection.setSavepoint();
        printFailure("in a transaction", statement, "INSERT INTO written VALUES (3, NULL)");
        printFailure("in a transaction", statement, "SELECT 1");
        connection.rollback(savepoint);
        printAll("written", statement.executeQuery("SELECT * FROM written ORDER BY id"), "id", "day");
        connection.commit();
    }

    static void fetchSize(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        Statement statement = connection.createStatement();
        statement.setFetchSize(5);
        ResultSet nations = statement.executeQuery("SELECT nationkey FROM tpch.tiny.nation");
        long count = 0, sum = 0;
        for (; nations.next(); count++) {
            sum += nations.getLong(1);
        }
        print("fetched", count, sum);

        ResultSet endless = statement.executeQuery(
                "SELECT orderkey AS fetched_by_jdbc FROM tpch.sf10000.orders");
        for (count = 0; count < 25 && endless.next(); ) {
            count++;
        }
        print("start of an endless result", count);
        connection.setAutoCommit(true);
    }

    static void cancel(Connection connection, String endless) throws SQLException {
        // The driver's timeout sends a cancel request.
        Statement statement = connection.createStatement();
        statement.setQueryTimeout(1);
        printFailure("cancelled", statement, endless);
    }

    static void printFailure(String label, Statement statement, String sql) {
        try {
            print(label, statement.execute(sql));
        } catch (SQLException failure) {
            print(label, failure.getSQLState());
        }
    }

    static void printAll(String label, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            Object[] values = new Object[columns.length];
            for (int index = 0; index < columns.length; index++) {
                values[index] = rows.getString(columns[index]);
            }
            print(label, values);
        }
    }

    static void print(String label, Object... values) {
        String line = Arrays.stream(values).map(String::valueOf).collect(Collectors.joining("\t"));
        System.out.println(label + "\t" + line);
    }
}
